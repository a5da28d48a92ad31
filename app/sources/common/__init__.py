"""What all readers share: text, tables, JSON records, cells and validation."""
