"""What a search hands back: applying, saving and exporting a feature set."""
