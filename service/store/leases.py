"""Which learner learns which policy.

A lease only saves wasted work. What keeps two learners from both counting is the check in
`published.publish`, so taking a lease early is never unsafe.
"""

from sqlalchemy import Connection, delete, insert, or_, select, update

from .schema import learners, policies

LEASE_SECONDS = 5.0


def renew(connection: Connection, learner: str, now: float) -> None:
    """Extends the learner's leases, and gives it every policy that no living learner holds."""
    connection.execute(
        delete(learners).where(or_(learners.c.name == learner, learners.c.until < now))
    )
    connection.execute(insert(learners).values(name=learner, until=now + LEASE_SECONDS))
    free = or_(policies.c.learner.is_(None), policies.c.learner.not_in(select(learners.c.name)))
    connection.execute(update(policies).where(free).values(learner=learner))


def release(connection: Connection, learner: str) -> None:
    connection.execute(delete(learners).where(learners.c.name == learner))


def living(connection: Connection, now: float) -> list[str]:
    current = select(learners.c.name).where(learners.c.until >= now)
    return list(connection.execute(current).scalars())
