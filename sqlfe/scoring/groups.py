"""The search for the cheapest way to gather unordered slots into groups.

`slots` and `groups` are tables of counts by class. `codes` is the table of `target.code_lengths`.
"""

import math

import numpy as np

from sqlfe.scoring.codes import LN2
from sqlfe.scoring.intervals import TOLERANCE
from sqlfe.scoring.jit import integer, kernel, subroutine

# A garbage group may be used from this many slots up, and saying whether it is costs one bit above that.
_GARBAGE_SLOTS = 7
# Slots are moved one by one only in partitions within this many groups of the best that merging met.
_NEAR = 2
_MAX_SWEEPS = 12
# Restarts are halved for a table of this many cells, and skipped at a granularity this far behind the best.
_SHAKEN_CELLS = 1000
_HOPELESS_NATS = 8


@subroutine
def _log_groupings(items: int, groups: int, log_factorial: np.ndarray) -> float:
    """ln B(items, groups), the ways to split items into at most that many groups.

    B is the sum over k of k^items / k! times the first groups - k + 1 terms of the series of 1 / e.
    No term is negative, so nothing cancels.
    """
    peak, total, series, term = -np.inf, 0.0, 0.0, 1.0
    for fewer in range(groups):
        series += term
        term /= -(fewer + 1.0)
        size = items * math.log(float(groups - fewer)) - log_factorial[groups - fewer]
        if size > peak:
            total, peak = total * math.exp(peak - size), size
        elif size < peak - 40:
            break
        total += series * math.exp(size - peak)
    return peak + math.log(total)


@subroutine
def _prior(slots: int, groups: int, garbage: int, log_factorial: np.ndarray, codes: np.ndarray) -> float:
    """The cost of naming the groups, when the largest holds `garbage` slots left unlisted (0: none is)."""
    cost = LN2 if slots > _GARBAGE_SLOTS else 0.0
    if garbage:
        listed = slots - garbage
        cost += codes[0, listed - 1] + codes[1, slots - 2]
        cost += listed * math.log(float(slots)) - log_factorial[listed]
        slots, groups = listed, groups - 1
    return cost + codes[0, groups - 1] + codes[1, slots - 1] + _log_groupings(slots, groups, log_factorial)


@subroutine
def _joint_cost(
    groups: np.ndarray, group: int, others: np.ndarray, other: int, sign: int, log_factorial: np.ndarray
) -> float:
    """Mix and labels of a group, with `sign` times a row of `others` added to it."""
    rows = groups.shape[1] - 1
    cost = -log_factorial[np.uint64(rows)]
    for j in range(groups.shape[1]):
        count = groups[np.uint64(group), j] + sign * others[np.uint64(other), j]
        rows += count
        cost -= log_factorial[np.uint64(count)]
    return cost + log_factorial[np.uint64(rows)]


@subroutine
def _seed_groups(slots: np.ndarray, running: np.ndarray, limit: int, group_of: np.ndarray) -> None:
    """Start each slot alone if they are few; else by the class it favours most, and by how much."""
    classes, totals = slots.shape[1], running[len(running) - 1]
    rows, grades = 0.0, limit // classes
    for j in range(classes):
        rows += totals[j]
    for slot in range(len(slots)):
        group_of[slot] = slot
        if len(slots) > limit:
            size, strongest = 0.0, -np.inf
            for j in range(classes):
                size += slots[slot, j]
            for j in range(classes):
                share = (totals[j] + 0.5) / (rows + 1)
                excess = slots[slot, j] / size - share
                if excess / math.sqrt(share) > strongest:
                    strongest = excess / math.sqrt(share)
                    grade = math.sqrt(excess / (1 - share)) * (grades - 0.01) if excess > 0 else 0.0
                    group_of[slot] = j * grades + int(grade)
    if len(slots) > limit:
        group_of[0] = limit  # The commonest value starts alone, so that there are always two groups.


@subroutine
def _move_slots(
    slots: np.ndarray,
    group_of: np.ndarray,
    groups: np.ndarray,
    sizes: np.ndarray,
    own: np.ndarray,
    garbage: int,
    log_factorial: np.ndarray,
    codes: np.ndarray,
) -> None:
    """Move single slots to the group that suits them best. `garbage` is the unlisted group, or -1."""
    count, add, remove = len(groups), integer(1), integer(-1)
    priced_size, joining, leaving = -1, 0.0, 0.0
    for _ in range(_MAX_SWEEPS):
        gained = 0.0
        for slot in range(len(slots)):
            source = group_of[slot]
            if sizes[source] == 1:
                continue
            if garbage >= 0 and sizes[garbage] != priced_size:
                priced_size = sizes[garbage]
                now = _prior(len(slots), count, priced_size, log_factorial, codes)
                leaving = _prior(len(slots), count, priced_size - 1, log_factorial, codes) - now
                if len(slots) - priced_size >= count:
                    joining = _prior(len(slots), count, priced_size + 1, log_factorial, codes) - now
            without = _joint_cost(groups, source, slots, slot, remove, log_factorial)
            release = without - own[source] + (leaving if source == garbage else 0.0)
            best, best_change, best_cost = source, -TOLERANCE, 0.0
            for group in range(count):
                if group != source:
                    cost = _joint_cost(groups, group, slots, slot, add, log_factorial)
                    change = release + cost - own[group] + (joining if group == garbage else 0.0)
                    if change < best_change:
                        best, best_change, best_cost = group, change, cost
            if best != source:
                for j in range(slots.shape[1]):
                    groups[source, j] -= slots[slot, j]
                    groups[best, j] += slots[slot, j]
                sizes[source] -= 1
                sizes[best] += 1
                own[source], own[best], group_of[slot] = without, best_cost, best
                gained -= best_change
        if gained == 0:
            break


@subroutine
def _gather(
    slots: np.ndarray,
    group_of: np.ndarray,
    renamed: np.ndarray,
    groups: np.ndarray,
    sizes: np.ndarray,
    own: np.ndarray,
    log_factorial: np.ndarray,
) -> int:
    """Number the groups in the order of their first slots, and total them. Returns how many there are."""
    for group in range(len(renamed)):
        renamed[group] = -1
    count = 0
    for slot in range(len(slots)):
        if renamed[group_of[slot]] < 0:
            renamed[group_of[slot]], sizes[count] = count, 0
            for j in range(slots.shape[1]):
                groups[count, j] = 0
            count += 1
        group = group_of[slot] = renamed[group_of[slot]]
        sizes[group] += 1
        for j in range(slots.shape[1]):
            groups[group, j] += slots[slot, j]
    for group in range(count):
        own[group] = _joint_cost(groups, group, groups, group, integer(0), log_factorial)
    return count


@subroutine
def _largest(sizes: np.ndarray) -> int:
    largest = 0
    for group in range(len(sizes)):
        largest = group if sizes[group] > sizes[largest] else largest
    return largest


@subroutine
def _merge_closest(
    group_of: np.ndarray,
    groups: np.ndarray,
    sizes: np.ndarray,
    own: np.ndarray,
    rises: np.ndarray,
    stale: bool,
    log_factorial: np.ndarray,
) -> None:
    """Merge the pair of groups that costs least to merge; the last group takes the number that frees.

    `rises[a, b]`, for b < a, is what merging a and b adds to the cost. It is computed first if `stale`.
    """
    last, add = len(groups) - 1, integer(1)
    kept, gone, least = integer(0), integer(1), np.inf
    for a in range(1, last + 1):
        for b in range(a):
            if stale:
                rises[a, b] = _joint_cost(groups, a, groups, b, add, log_factorial) - own[a] - own[b]
            if rises[a, b] < least:
                kept, gone, least = b, a, rises[a, b]
    for j in range(groups.shape[1]):
        groups[kept, j] += groups[gone, j]
        groups[gone, j] = groups[last, j]
    own[kept] += own[gone] + least
    sizes[kept] += sizes[gone]
    own[gone], sizes[gone] = own[last], sizes[last]
    for slot in range(len(group_of)):
        group = group_of[slot]
        group_of[slot] = kept if group == gone else gone if group == last else group
    for other in range(last):
        rises[gone, other] = rises[other, gone] = rises[last, other]
    for other in range(last):
        if other != kept:
            merged = _joint_cost(groups, kept, groups, other, add, log_factorial)
            rises[kept, other] = rises[other, kept] = merged - own[kept] - own[other]


@kernel
def best_groups(
    running: np.ndarray,
    slot_counts: np.ndarray,
    level_costs: np.ndarray,
    log_factorial: np.ndarray,
    codes: np.ndarray,
    effort: int,
    shakes: int,
) -> tuple[float, int, int, np.ndarray]:
    """The cheapest grouping found with at least two groups.

    The bins of `running` are values, commonest first. Option n costs `level_costs[n]` and has
    `slot_counts[n]` slots, the last of which pools all remaining bins. Merging starts from about `effort`
    groups, and up to `shakes` restarts follow. Returns the cost, the option, the garbage group (or -1) and
    each bin's group.
    """
    bins, classes = len(running) - 1, running.shape[1]
    limit = (effort if effort > classes else classes) + 1
    table = np.empty((bins, classes), np.int64)
    groups = np.empty((limit, classes), np.int64)
    assignments = np.empty((3, bins), np.int64)
    start, leader, state = assignments[1], assignments[2], 0
    sizes, renamed = np.empty(limit, np.int64), np.empty(limit, np.int64)
    own, rises = np.empty(limit, np.float64), np.empty((limit, limit), np.float64)
    part_of = np.empty(bins, np.int32)
    best_cost, best_option, best_garbage = np.inf, 0, -1
    for option in range(len(slot_counts)):
        size = slot_counts[option]
        slots, group_of = table[:size], assignments[0][:size]
        for slot in range(size):
            end = slot + 1 if slot < size - 1 else bins
            for j in range(classes):
                slots[slot, j] = running[end, j] - running[slot, j]
        _seed_groups(slots, running, limit - 1, start)
        # Round 0 only merges, to learn about how many groups pay. The others also move slots, under the plain
        # prior and the garbage one in turn. From round 3, they start from this option's best, shaken.
        likely, option_cost = 2, np.inf
        for attempt in range(3 + shakes * _SHAKEN_CELLS // (_SHAKEN_CELLS + size * classes)):
            if attempt > 2 and (size <= 3 or option_cost > best_cost + _HOPELESS_NATS):
                break
            for slot in range(size):
                state = (state * 1103515245 + 12345) & 0x7FFFFFFF
                group_of[slot] = start[slot] if attempt <= 2 else leader[slot]
                if attempt > 2 and (state >> 8) % size < 2 + size // 8:
                    group_of[slot] = (state >> 20) % (likely + _NEAR) % limit
            count = _gather(slots, group_of, renamed, groups, sizes, own, log_factorial)
            stale = count > 0
            while count >= 2 and (attempt == 0 or count >= likely - (_NEAR if attempt <= 2 else 1)):
                if attempt == 1 and count == likely + _NEAR:
                    for slot in range(size):
                        start[slot] = group_of[slot]
                with_garbage = size >= _GARBAGE_SLOTS and count >= 3
                if attempt and count <= likely + _NEAR:
                    unlisted = _largest(sizes[:count]) if with_garbage and attempt % 2 == 0 else -1
                    _move_slots(slots, group_of, groups[:count], sizes, own, unlisted, log_factorial, codes)
                    stale = True
                largest, cost = _largest(sizes[:count]), level_costs[option]
                for group in range(count):
                    cost += own[group]
                for form in range(1 + with_garbage):
                    total = cost + _prior(size, count, form * sizes[largest], log_factorial, codes)
                    if total < option_cost - TOLERANCE:
                        option_cost = total
                        likely = count if attempt != 1 else likely
                        for slot in range(size):
                            leader[slot] = group_of[slot]
                    if total < best_cost - TOLERANCE:
                        best_cost, best_option, best_garbage = total, option, largest if form else -1
                        for b in range(bins):
                            part_of[b] = group_of[b if b < size else size - 1]
                _merge_closest(group_of, groups[:count], sizes, own, rises, stale, log_factorial)
                count, stale = count - 1, False
    return best_cost, best_option, best_garbage, part_of
