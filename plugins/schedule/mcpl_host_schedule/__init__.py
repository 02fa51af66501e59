class SchedulePlugin:
    """Reminders and recurring jobs for an mcpl-host agent."""
