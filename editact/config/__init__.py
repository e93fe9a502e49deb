"""The settings, how they are loaded, and the endpoints and plugins that they name."""
