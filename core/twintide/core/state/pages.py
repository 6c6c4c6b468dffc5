"""A sorted map of any size, of which a change rewrites a few pages and a search reads a few.

The root holds the entries with the greatest keys, which are the ones in daily use. Older entries spill into a B-tree
of immutable pages, and each link to a page says enough of its entries for a search to pass it by.
"""

from abc import abstractmethod
from bisect import bisect_left
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from itertools import pairwise
from typing import Any, Self

from twintide.core.model import Model
from twintide.core.state.objects import Objects

ROOT_ENTRIES = 128
PAGE_ENTRIES = 256
_PAGES_A_GET = 16


class Digest(Model):
    """Some entries in brief: every tag that one of them has, and the least and the greatest of each measure."""

    tags: frozenset[str] = frozenset()
    spans: dict[str, tuple[int, int]] = {}


class Link(Digest):
    page: str
    last: int | str
    count: int


Search = Callable[[Digest], object]
"""Whether entries with this digest may be wanted."""


def _any(_: Digest) -> bool:
    return True


class Page[K: (int, str), V](Model):
    """Only a root has both entries and links, and its entries come after all that the links lead to."""

    entries: dict[K, V] = {}
    links: tuple[Link, ...] = ()

    @staticmethod
    @abstractmethod
    def digest(value: V) -> Digest: ...

    def but(self, **changes: Any) -> Self:
        """Unlike a copy, this leaves cached properties behind."""
        return self.model_construct(**{name: getattr(self, name) for name in type(self).model_fields} | changes)

    @property
    def count(self) -> int:
        return len(self.entries) + sum(link.count for link in self.links)

    @property
    def digests(self) -> list[Digest]:
        return [*self.links, *map(self.digest, self.entries.values())]

    def pick(self, objects: Objects, keys: Iterable[K]) -> dict[K, V]:
        """The entries that exist among these keys, in one request for each level."""
        found: dict[K, V] = {}
        level = [(self, list(keys))]
        while level:
            below: dict[str, list[K]] = {}
            for page, wanted in level:
                found |= {key: page.entries[key] for key in wanted if key in page.entries}
                shares = page._deal(key for key in wanted if key not in page.entries)
                below |= {page.links[n].page: share for n, share in shares.items() if n < len(page.links)}
            level = list(zip(objects.parts(type(self), below), below.values(), strict=True)) if below else []
        return found

    def walk(self, objects: Objects, search: Search = _any) -> Iterator[Self]:
        """The pages that the search reaches, in the order of their entries. Few are held at a time."""
        keys = [link.page for link in self.links if search(link)]
        for start in range(0, len(keys), _PAGES_A_GET):
            for page in objects.parts(type(self), keys[start : start + _PAGES_A_GET]):
                yield from page.walk(objects, search)
        yield self

    def find(self, objects: Objects, search: Search = _any) -> Iterator[tuple[K, V]]:
        """In order, the entries whose own digest is wanted."""
        for page in self.walk(objects, search):
            yield from (entry for entry in page.entries.items() if search is _any or search(self.digest(entry[1])))

    def changed(self, objects: Objects, born: int, changes: Mapping[K, V | None]) -> Self:
        """The root after the changes, in which None removes an entry. The pages below it are written, and it isn't."""
        newer = set(self._deal(changes).get(len(self.links), ()))
        older = {key: value for key, value in changes.items() if key not in newer}
        entries = _overlaid(self.entries, {key: changes[key] for key in newer})
        if len(entries) > ROOT_ENTRIES:
            older |= {key: entries.pop(key) for key in list(entries)[: len(entries) - (ROOT_ENTRIES + 1) // 2]}
        links = type(self)(links=self.links)._rewritten(objects, born, older)
        return self.but(entries=entries, links=self.gathered(objects, born, links, PAGE_ENTRIES))

    @classmethod
    def stored(cls, objects: Objects, born: int, entries: Mapping[K, V]) -> list[Link]:
        """Write sorted entries to pages of their own."""
        return cls._written(objects, born, [cls(entries=dict(share)) for share in _even_shares(list(entries.items()))])

    @classmethod
    def gathered(cls, objects: Objects, born: int, links: Sequence[Link], most: int) -> tuple[Link, ...]:
        """The same pages, through few links."""
        while len(links) > most:
            links = cls._written(objects, born, [cls(links=tuple(share)) for share in _even_shares(links)])
        return tuple(links)

    def _rewritten(self, objects: Objects, born: int, changes: Mapping[K, V | None]) -> list[Link]:
        """Links to the changed entries, or to the changed pages below this one."""
        kind = type(self)
        if not self.links:
            return self.stored(objects, born, _overlaid(self.entries, changes))
        dealt = self._deal(changes)
        dealt[len(self.links) - 1] += dealt.pop(len(self.links), [])
        links: list[Link] = []
        for n, link in enumerate(self.links):
            if not dealt[n]:
                links.append(link)
                continue
            page = objects.part(kind, link.page)
            new = page._rewritten(objects, born, {key: changes[key] for key in dealt[n]})
            if page.links:
                new = self._written(objects, born, [kind(links=tuple(share)) for share in _even_shares(new)])
            links += new
        return links

    def _deal(self, keys: Iterable[K]) -> defaultdict[int, list[K]]:
        """Keys by the number of their link. Those past all links get the next number."""
        lasts: list[Any] = [link.last for link in self.links]
        dealt = defaultdict(list)
        for key in keys:
            dealt[bisect_left(lasts, key)].append(key)
        return dealt

    @classmethod
    def _written(cls, objects: Objects, born: int, pages: Sequence[Self]) -> list[Link]:
        keys = objects.write_all(dict(enumerate(pages)), born) if pages else {}
        return [page._link(keys[n]) for n, page in enumerate(pages)]

    def _link(self, key: str) -> Link:
        tags: set[str] = set()
        spans: dict[str, tuple[int, int]] = {}
        for digest in self.digests:
            tags |= digest.tags
            for name, (low, high) in digest.spans.items():
                least, greatest = spans.get(name, (low, high))
                spans[name] = min(least, low), max(greatest, high)
        last = self.links[-1].last if self.links else max(self.entries)
        return Link(page=key, last=last, count=self.count, tags=frozenset(tags), spans=spans)


def _overlaid[K: (int, str), V](entries: Mapping[K, V], changes: Mapping[K, V | None]) -> dict[K, V]:
    both = {**entries, **changes}
    return {key: value for key in sorted(both) if (value := both[key]) is not None}


def _even_shares[T](items: Sequence[T]) -> list[Sequence[T]]:
    count = -(-len(items) // PAGE_ENTRIES)
    return [items[a:b] for a, b in pairwise(len(items) * n // (count or 1) for n in range(count + 1))]
