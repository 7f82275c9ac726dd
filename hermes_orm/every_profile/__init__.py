"""Several live profiles as one snapshot, for ``profile="*"``. It answers as an archive of the same profiles would.

A cloned profile has the sessions of its original, so one session can have a *version* in each of several profiles.

    profile      takes and reads the ordinary snapshot of one profile
    identities   finds which versions belong to the same session, and gives each session its id
    clones       merges the versions that differ
    layout       defines the tables of the combined snapshot
    copying      fills them with the profiles' rows, under the new ids
    totals       adds the facts that span profiles, such as the spend of a merged session
    combined     is the snapshot itself, and runs each of these steps when a statement first needs it
"""
