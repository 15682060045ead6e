"""Running compiled SQL. A database that is only copied from is read in `sources.databases`."""
