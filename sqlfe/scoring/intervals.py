"""The search for the cheapest way to cut ordered bins into intervals.

Everything here reads `running`, the running counts of `binning.tabulate`. A part of n rows, n_j of class j,
costs ln (n + shift)! - ln shift! - sum ln n_j!. With shift = classes - 1 that is its mix and its labels; with
shift = 0 it is what an interval of a numerical target costs. `prior[k]` is the cost of having k cuts.
At one granularity, `edges` lists the candidate rows of `running`, and `bounds` the chosen places in `edges`.
"""

import numpy as np

from sqlfe.scoring.jit import integer, kernel, subroutine

# The exact search runs on what greedy merging leaves: at least this many bins, or four for each interval.
_EXACT_BINS = 24
# Where bins are too many to merge, a cut is a candidate if parting the few bins around it saves this much.
_CONTRAST_BINS = 4
_CONTRAST_NATS = 3.5
_PROBES = 20
# After a granularity this far behind the best, the next gets a lighter search.
_HOPELESS_NATS = 15
TOLERANCE = 1e-7


@subroutine
def span_cost(running: np.ndarray, start: int, end: int, shift: int, log_factorial: np.ndarray) -> float:
    """The cost of bins start..end-1 as one part."""
    rows, cost = shift, -log_factorial[np.uint64(shift)]
    if running.shape[1] == 2:  # The commonest case is twice as fast without the loop.
        first = running[np.uint64(end), 0] - running[np.uint64(start), 0]
        second = running[np.uint64(end), 1] - running[np.uint64(start), 1]
        cost -= log_factorial[np.uint64(first)] + log_factorial[np.uint64(second)]
        return cost + log_factorial[np.uint64(rows + first + second)]
    for j in range(running.shape[1]):
        count = running[np.uint64(end), j] - running[np.uint64(start), j]
        rows += count
        cost -= log_factorial[np.uint64(count)]
    return cost + log_factorial[np.uint64(rows)]


@subroutine
def _merge_greedily(
    running: np.ndarray,
    edges: np.ndarray,
    bounds: np.ndarray,
    parts: int,
    shift: int,
    log_factorial: np.ndarray,
    prior: np.ndarray,
    links: np.ndarray,
    costs: np.ndarray,
    room: int,
) -> int:
    """Remove the least useful bound again and again. Keep the best partition met, and spares up to `room`."""
    before, after, removed_at, winner = links[0], links[1], links[2], links[3]
    own, rise = costs[0], costs[1]
    total = 0.0
    for i in range(parts):
        before[i + 1], after[i], removed_at[i], rise[i] = i, i + 1, 0, np.inf
        own[i] = span_cost(running, edges[bounds[i]], edges[bounds[i + 1]], shift, log_factorial)
        total += own[i]
        # `winner` is a tournament tree over the bounds: node n holds the better of nodes 2n and 2n + 1.
        winner[parts + i] = i
        if i > 0:
            merged = span_cost(running, edges[bounds[i - 1]], edges[bounds[i + 1]], shift, log_factorial)
            rise[i] = merged - own[i - 1] - own[i]
    node = parts - 1
    while node > 0:
        left, right = winner[2 * node], winner[2 * node + 1]
        winner[node] = left if rise[left] <= rise[right] else right
        node -= 1
    remaining, best_parts, best_cost = parts, parts, np.inf
    while True:
        if remaining <= len(prior) and total + prior[remaining - 1] < best_cost:
            best_parts, best_cost = remaining, total + prior[remaining - 1]
        if 4 * remaining <= _EXACT_BINS or remaining <= _EXACT_BINS == room:
            break
        gone = winner[1]
        start, end = before[gone], after[gone]
        total += rise[gone]
        own[start] += own[gone] + rise[gone]
        after[start], before[end], removed_at[gone] = end, start, remaining
        remaining -= 1
        for turn in range(3):
            i = gone if turn == 0 else start if turn == 1 else end
            if i == 0 or i == parts:
                continue
            rise[i] = np.inf
            if turn > 0:
                low, high = edges[bounds[before[i]]], edges[bounds[after[i]]]
                rise[i] = span_cost(running, low, high, shift, log_factorial) - own[before[i]] - own[i]
            node = (parts + i) >> 1
            while node > 0:
                left, right = winner[np.uint64(2 * node)], winner[np.uint64(2 * node + 1)]
                winner[np.uint64(node)] = left if rise[np.uint64(left)] <= rise[np.uint64(right)] else right
                node >>= 1
    if best_parts < room:
        best_parts = 4 * best_parts if 4 * best_parts < room else room
    kept = 0
    for i in range(parts):
        if removed_at[i] <= best_parts:
            bounds[kept] = bounds[i]
            kept += 1
    bounds[kept] = bounds[parts]
    return kept


@subroutine
def _choose_exactly(
    running: np.ndarray,
    edges: np.ndarray,
    bounds: np.ndarray,
    parts: int,
    shift: int,
    log_factorial: np.ndarray,
    prior: np.ndarray,
    cheapest: np.ndarray,
    previous: np.ndarray,
) -> int:
    """Keep the cheapest subset of the bounds that has a cut, by dynamic programming."""
    # cheapest[end, k] is the cost up to bound `end` with k cuts, the last being at previous[end, k].
    for end in range(1, parts + 1):
        for start in range(end):
            cost = span_cost(running, edges[bounds[start]], edges[bounds[end]], shift, log_factorial)
            cheapest[end, start] = np.inf if start else cost
            for k in range(start):
                if cheapest[start, k] + cost < cheapest[end, k + 1]:
                    cheapest[end, k + 1], previous[end, k + 1] = cheapest[start, k] + cost, start
    cuts = 1
    for k in range(2, parts):
        if k < len(prior) and cheapest[parts, k] + prior[k] < cheapest[parts, cuts] + prior[cuts]:
            cuts = k
    chosen, end = previous[0], parts
    for k in range(cuts + 1):
        chosen[cuts - k] = bounds[end]
        end = previous[end, cuts - k]
    for k in range(cuts + 1):
        bounds[k + 1] = chosen[k]
    return cuts + 1


@subroutine
def _polish(
    running: np.ndarray,
    edges: np.ndarray,
    bounds: np.ndarray,
    parts: int,
    shift: int,
    log_factorial: np.ndarray,
    prior: np.ndarray,
    probes: int,
) -> int:
    """Replace one, two or three neighbouring intervals by the best two, for as long as that gains."""
    first = quiet = 0
    while quiet < parts:
        quiet += 1
        first = (first + 1) % parts
        current = 0.0
        for width in range(1, 4):
            new_parts = parts + 2 - width
            if first + width > parts:
                break
            start, end = bounds[first], bounds[first + width]
            current += span_cost(running, edges[bounds[first + width - 1]], edges[end], shift, log_factorial)
            if new_parts > len(prior):
                continue
            # A long range is probed at even steps, then more finely around the best probe or present cut.
            low, high, best_cut, best_cost = start, end, start, np.inf
            if width == 2:
                best_cut, best_cost = bounds[first + 1], current
            while high - low > 1:
                step = (high - low + probes - 1) // probes
                cut = low + step
                while cut < high:
                    cost = span_cost(running, edges[start], edges[cut], shift, log_factorial)
                    cost += span_cost(running, edges[cut], edges[end], shift, log_factorial)
                    if cost < best_cost:
                        best_cut, best_cost = cut, cost
                    cut += step
                if step == 1:
                    break
                low = best_cut - 2 * step if best_cut - 2 * step > start else start
                high = best_cut + 2 * step if best_cut + 2 * step < end else end
            if best_cost + prior[new_parts - 1] < current + prior[parts - 1] - TOLERANCE:
                if width == 1:
                    for i in range(parts - first):
                        bounds[parts + 1 - i] = bounds[parts - i]
                elif width == 3:
                    for i in range(first + 2, parts):
                        bounds[i] = bounds[i + 1]
                bounds[first + 1] = best_cut
                parts, quiet = new_parts, 0
                break
    return parts


@kernel
def best_intervals(
    running: np.ndarray,
    levels: np.ndarray,
    shift: int,
    log_factorial: np.ndarray,
    level_costs: np.ndarray,
    count_costs: np.ndarray,
    effort: int,
) -> tuple[float, int, np.ndarray]:
    """The cheapest partition found with at least two intervals: its cost, granularity and each bin's part.

    `levels[b]` is the first granularity that may cut below bin b, and 0 at both extremes. At granularity g,
    k cuts cost `level_costs[g, 0] + k * level_costs[g, 1] + count_costs[k]`. Granularities with up to
    `effort` bins are searched afresh; finer ones start from the cuts found so far and from sharp contrasts.
    """
    bins, depth = len(levels) - 1, len(level_costs) - 1
    # Each granularity's edges are filtered from the next finer one's, and stacked in one array.
    stack = np.empty(depth * (bins + 1) + 1, np.int64)
    offsets = np.empty(depth + 2, np.int64)
    promising = np.empty(bins + 1, np.int32)
    for b in range(bins + 1):
        stack[b], promising[b] = b, levels[b] == 0
    offsets[depth], offsets[depth + 1], top = bins + 1, 0, bins + 1
    for coarser in range(1, depth):
        level = depth - coarser
        for i in range(offsets[level + 2], offsets[level + 1]):
            stack[top] = stack[i]
            top += levels[stack[i]] <= level
        offsets[level] = top

    bounds = np.empty(bins + 2, np.int64)
    links = np.empty((4, 2 * bins + 2), np.int32)
    costs = np.empty((3, bins + 1), np.float64)
    room = most_room = effort // 8 if effort // 8 > _EXACT_BINS else _EXACT_BINS
    cheapest = np.empty((room + 1, room + 1), np.float64)
    previous = np.empty((room + 1, room + 1), np.int64)
    part_of = np.empty(bins, np.int32)
    best_bounds = np.empty(bins + 1, np.int64)
    best_cost, best_level, best_parts, searched = np.inf, 0, 0, 1
    for level in range(1, depth + 1):
        edges = stack[offsets[level + 1] : offsets[level]]
        size = len(edges) - 1
        if size == searched:
            continue
        prior = costs[2][: size if size < len(count_costs) else len(count_costs)]
        for k in range(len(prior)):
            prior[k] = level_costs[level, 0] + k * level_costs[level, 1] + count_costs[k]
        afresh = (size <= effort and size <= 16 * room) or searched == 1
        searched, parts = size, integer(-1)
        for i in range(size + 1):
            if not afresh and _CONTRAST_BINS <= i <= size - _CONTRAST_BINS:
                start, cut, end = edges[i - _CONTRAST_BINS], edges[i], edges[i + _CONTRAST_BINS]
                # costs[0] remembers each window, which is the right one now and the left one later.
                costs[0, i] = span_cost(running, cut, end, shift, log_factorial)
                if i < 2 * _CONTRAST_BINS:
                    costs[0, i - _CONTRAST_BINS] = span_cost(running, start, cut, shift, log_factorial)
                apart = costs[0, i - _CONTRAST_BINS] + costs[0, i] + _CONTRAST_NATS
                promising[cut] |= apart < span_cost(running, start, end, shift, log_factorial)
            if afresh or promising[edges[i]]:
                parts += 1
                bounds[parts] = i
        if parts > _EXACT_BINS:
            parts = _merge_greedily(
                running, edges, bounds, parts, shift, log_factorial, prior, links, costs, room
            )
        if parts <= room:
            for i in range(parts + 1):
                promising[edges[bounds[i]]] = 1
            parts = _choose_exactly(
                running, edges, bounds, parts, shift, log_factorial, prior, cheapest, previous
            )
        if size > _EXACT_BINS:
            probes = _PROBES + afresh * effort // 64
            parts = _polish(running, edges, bounds, parts, shift, log_factorial, prior, probes)
        cost = prior[parts - 1]
        for i in range(parts):
            promising[edges[bounds[i]]] = 1
            cost += span_cost(running, edges[bounds[i]], edges[bounds[i + 1]], shift, log_factorial)
        room = most_room if cost < best_cost + _HOPELESS_NATS else _EXACT_BINS
        if cost < best_cost - TOLERANCE:
            best_cost, best_level, best_parts = cost, level, parts
            for i in range(parts + 1):
                best_bounds[i] = edges[bounds[i]]
    for i in range(best_parts):
        for b in range(best_bounds[i], best_bounds[i + 1]):
            part_of[b] = i
    return best_cost, best_level, part_of
