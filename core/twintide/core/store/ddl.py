"""The HBase shell statements with which an administrator makes a project's table."""

from twintide.core.store.hbase import FAMILIES, table_name

_IN_THE_SHELL = {
    "max_versions": "VERSIONS",
    "block_cache_enabled": "BLOCKCACHE",
    "bloom_filter_type": "BLOOMFILTER",
    "in_memory": "IN_MEMORY",
}


def statements(project: str, regions: int, user: str | None = None) -> list[str]:
    """Each is one line. With `user`, they also grant what Twintide needs, which is to read and write the table."""
    table = _ruby(table_name(project))
    hashes = [
        {"NAME": name, **{_IN_THE_SHELL[key]: value for key, value in settings.items()}}
        for name, settings in FAMILIES.items()
    ]
    # Keys start with random hex digits, which this algorithm divides evenly. It refuses to make only one region.
    if regions > 1:
        hashes.append({"NUMREGIONS": regions, "SPLITALGO": "HexStringSplit"})
    create = f"create {table}, {', '.join(map(_ruby, hashes))}"
    return [create, f"grant {_ruby(user)}, 'RW', {table}"] if user else [create]


def _ruby(value: object) -> str:
    if isinstance(value, dict):
        return "{" + ", ".join(f"{key} => {_ruby(each)}" for key, each in value.items()) + "}"
    if isinstance(value, str):
        return "'" + value.replace("\\", "\\\\").replace("'", "\\'") + "'"
    return str(value).lower()
