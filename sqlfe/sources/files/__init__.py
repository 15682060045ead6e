"""Files as sources: listing them, sorting them into tables, and a reader for each kind."""
