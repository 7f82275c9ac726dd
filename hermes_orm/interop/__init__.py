"""Other sources in; files and warehouses out."""
