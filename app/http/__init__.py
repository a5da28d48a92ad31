"""What the API and the pages share: authentication, errors, parameters and rendering."""
