"""A store, a log and a cluster in one process, so that the real protocol code runs without servers or Spark."""

import pickle
import threading
from collections import defaultdict
from contextlib import nullcontext
from datetime import UTC, datetime, timedelta
from itertools import count

import pyarrow as pa
import pyarrow.parquet as pq

from twintide.core.archive import ARCHIVED, committed
from twintide.core.errors import TwintideError
from twintide.core.inputs.topics import Extent
from twintide.core.kernel.parser import RECORDS


class MemoryStore:
    def __init__(self):
        self.objects = {}
        self.manifest = None
        self.fetched = []
        self._lock = threading.Lock()

    def create(self):
        pass

    def put(self, objects):
        self.objects.update(objects)

    def get(self, keys):
        self.fetched += keys
        return {key: self.objects[key] for key in keys if key in self.objects}

    def scan_keys(self):
        return iter(list(self.objects))

    def delete(self, keys):
        for key in keys:
            self.objects.pop(key, None)

    def read_manifest(self):
        return self.manifest

    def swap_manifest(self, old, new):
        with self._lock:
            if self.manifest != old:
                return False
            self.manifest = new
            return True


class MemoryLog:
    """Topics, as far as Twintide depends on them. Each record is stamped later than the one before."""

    FIRST_STAMP = datetime(2026, 6, 1, tzinfo=UTC)

    def __init__(self):
        self._ticks = count()
        self._ids = defaultdict(lambda: f"id-{next(self._ticks)}")
        self._records = defaultdict(lambda: {0: []})
        self._earliest = defaultdict(dict)

    def append(self, topic, value, part=0, header=None):
        records = self._records[topic].setdefault(part, [])
        stamp = self.FIRST_STAMP + timedelta(milliseconds=next(self._ticks))
        records.append(dict(zip(RECORDS.names, [value, header, topic, part, len(records), stamp], strict=True)))

    def drop_all(self, topic):
        """As retention does."""
        self._earliest[topic] = self.extent(topic).latest

    def recreate(self, topic):
        for table in (self._ids, self._records, self._earliest):
            table.pop(topic, None)

    def extent(self, topic):
        latest = {part: len(records) for part, records in self._records[topic].items()}
        return Extent(topic, self._ids[topic], {part: self._earliest[topic].get(part, 0) for part in latest}, latest)

    def read(self, offsets):
        extent = self.extent(offsets.topic)
        rows = [
            row
            for part, end in offsets.end.items()
            if extent.topic_id == offsets.topic_id
            for row in self._records[offsets.topic][part][max(offsets.start.get(part, 0), extent.earliest[part]) : end]
        ]
        return pa.Table.from_pylist(rows, RECORDS)


class LocalCluster:
    """Tasks and results are pickled, as they are on Spark, and records are dealt out to all the slots."""

    def __init__(self, objects, log, files=None, slots=2):
        self.objects = objects
        self.log = log
        self.files = {} if files is None else files
        self.slots = slots
        self.scanned = []
        self.copies = {}

    def call(self, task, item):
        return pickle.loads(pickle.dumps(pickle.loads(pickle.dumps(task))(self.objects, item)))

    def deal(self, records):
        size = -(-records.num_rows // self.slots) or 1
        return [iter(records.slice(start, size).to_batches()) for start in range(0, records.num_rows, size)]

    def shelf(self):
        """Expectations run on Spark alone, so no task here sets rows aside."""
        return nullcontext()

    def map(self, task, items, shelf=None):
        return [self.call(task, item) for item in items]

    def scan(self, files, task, shelf=None):
        return self.map(task, self._read(files))

    def shuffle(self, files, split, buckets, task, shelf=None):
        shares = defaultdict(list)
        for batches in self._read(files):
            for bucket, share in split(self.objects, batches):
                assert 0 <= bucket < buckets
                shares[bucket].append(share)
        return self.map(task, [iter(each) for each in shares.values()])

    def copy_range(self, offsets, commit, name):
        records = self.log.read(offsets)
        self.files[name] = committed(records, commit)
        return records.num_rows

    def add_file(self, parts, name):
        self.files[name] = pa.concat_tables(map(pq.read_table, parts))

    def rewrite(self, files, task, tasks, name):
        kept = [table for batches in self._read(files) for table in task(self.objects, batches)]
        self.files[name] = pa.concat_tables(kept)
        return self.files[name].num_rows

    def replicate(self, name, copies):
        self.copies[name] = copies

    def hadoop_files(self):
        return None

    def size(self, files):
        return sum(self._file(name).nbytes for name in files)

    def list_files(self):
        return list(self.files)

    def delete_file(self, name):
        self.files.pop(name, None)

    def _file(self, name):
        if name not in self.files:
            raise TwintideError(f"The archive has no {name}.")
        return self.files[name]

    def _read(self, files):
        self.scanned += files
        return self.deal(pa.concat_tables(self._file(name).cast(ARCHIVED) for name in files))
