"""The only durable truth: policies, their logs, their versions and their published values.

`database.Store` opens it; the other modules hold the statements for one part each.
"""
