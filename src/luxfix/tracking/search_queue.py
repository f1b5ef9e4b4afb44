"""Taking turns, where more of a fleet would search the whole floor than memory and a core allow."""

from weakref import WeakKeyDictionary

from luxfix.places.search import Search

_MOST_PLACES = 300_000  # of the searches ahead, at which another waits: about 500 MB, and all of one core
_FEW_PLACES = 1_000  # a search with no more takes a megabyte or two, and needs no turn
_PATIENCE_M = 2.0  # that a waiting receiver drives, before those that stood still meanwhile lose their turns


class SearchQueue:
    """Gives room to the wide searches that began first."""

    def __init__(self) -> None:
        self._rows = 0  # of the whole fleet: a clock that runs alike for a file and for a stream
        self._last_moved: WeakKeyDictionary[Search, int] = WeakKeyDictionary()  # the oldest search first
        self._waited: WeakKeyDictionary[Search, tuple[int, float]] = WeakKeyDictionary()  # since, and metres

    def admits(self, search: Search, driven_m: float) -> bool:
        """Whether a search may go on, or begin. One that may not is made to forget its places."""
        self._rows += 1
        if 0 < _size(search) <= _FEW_PLACES:
            self._last_moved.pop(search, None)
            return True
        if self._places_ahead(search) < _MOST_PLACES:
            self._waited.pop(search, None)
            if driven_m or search not in self._last_moved:
                self._last_moved[search] = self._rows
            return True
        self._drop(search)
        since, waited_m = self._waited.pop(search, (self._rows, 0.0))
        if waited_m < _PATIENCE_M:
            self._waited[search] = since, waited_m + driven_m
        else:  # a receiver that is parked or silent would keep its turn for ever
            for parked in [other for other, moved in self._last_moved.items() if moved < since]:
                self._drop(parked)
        return False

    def _places_ahead(self, search: Search) -> int:
        searches = [*self._last_moved, search]
        return sum(map(_size, searches[: searches.index(search)]))

    def _drop(self, search: Search) -> None:
        self._last_moved.pop(search, None)
        search.restart()


def _size(search: Search) -> int:
    return 0 if search.places is None else len(search.places.costs)
