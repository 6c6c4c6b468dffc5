"""The applied project: everything that a job or a reader needs, without the project's folder."""

from twintide.core.model import Model, fingerprint
from twintide.core.plan import Plan, rejects_plan
from twintide.core.project.spec import Source, Table, ViewSettings


class StoredTable(Model):
    spec: Table
    digest: str
    rows: str
    """The key of its rows."""


class Definitions(Model):
    zone: str = "UTC"
    sources: dict[str, Source] = {}
    tables: dict[str, StoredTable] = {}
    views: dict[str, Plan] = {}
    settings: dict[str, ViewSettings] = {}

    def settings_of(self, view: str) -> ViewSettings:
        return self.settings.get(view) or ViewSettings()

    def plans(self, source: str) -> list[Plan]:
        """What is computed from a source: its hidden view of rejects, then the user's views."""
        return [rejects_plan(source), *(plan for plan in self.views.values() if plan.source == source)]

    def clock(self, source: str) -> str:
        return self.sources[source].clock(self.zone)

    def basis(self, plan: Plan) -> str:
        parser = self.sources[plan.source].parser(self.zone)
        return fingerprint(parser, [self.tables[name].digest for name in plan.tables])
