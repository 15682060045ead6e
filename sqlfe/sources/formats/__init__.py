"""How values get written down, with the SQL that reads each way. Files and stored columns share these."""
