class MediaPlugin:
    """Lets an mcpl-host agent see photos, read PDFs and hear voice notes."""
