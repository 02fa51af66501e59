class NotesPlugin:
    """Lets an mcpl-host agent keep short notes that stay in its context."""
