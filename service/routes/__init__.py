"""Flask blueprints: every HTTP route is here."""
