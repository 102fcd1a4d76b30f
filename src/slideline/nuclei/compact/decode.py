"""From the compact network's output to nuclei. Every rule is local and every threshold fixed, so tiles agree."""

import numba
import numpy as np

from slideline.nuclei.compact.layout import CENTRE, CLASSES, OFFSET_UNIT_PX, OFFSET_X, OFFSET_Y

MAX_OFFSET_PX = 20.0
RIDGE_REACH_PX = 12
RIDGE_SAMPLES = 9
PIXEL_VARIANCE = 1 / 12


@numba.njit(cache=True, nogil=True)
def decode(
    output: np.ndarray,
    foreground_logit: float,
    min_votes: float,
    peak_radius: int,
    reach_px: float,
    min_centre: float,
    ridge_share: float,
    min_confidence: float,
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """From channels-first output: an id per label pixel, each id's class probabilities, and three rows of measures.

    They are its area in input pixels, its width ÷ length, and its confidence: the mean probability of foreground.
    """
    voters, ballots = _cast_votes(output, foreground_logit)
    votes = _tally(ballots, 2 * output.shape[1], 2 * output.shape[2])
    peaks = _peaks(output, votes, min_votes, peak_radius, min_centre)
    peaks = peaks[_stand_alone(peaks, votes, ridge_share)]
    owners = _nearest_peak(peaks, ballots, votes.shape, reach_px)
    areas, _, confidences = measures = _measure(output, voters, ballots, owners, peaks)
    owners *= confidences[owners] > min_confidence
    ids, probabilities = _paint(output, voters, ballots, owners, areas, foreground_logit)
    return ids, probabilities, measures


@numba.njit(cache=True, nogil=True)
def _cast_votes(output: np.ndarray, foreground_logit: float) -> tuple[np.ndarray, np.ndarray]:
    """The input pixels (y, x) that hold some nucleus, and for each the (y, x, weight) of its vote."""
    height, width = 2 * output.shape[1], 2 * output.shape[2]
    # Unsigned indices spare every later loop its checks for negative ones.
    voters = np.empty((height * width, 2), np.uint32)
    ballots = np.empty((height * width, 3), np.float32)
    count = 0
    filled = np.empty((4, output.shape[2]), np.uint8)
    for row in range(output.shape[1]):
        # Along a row of one plane, the comparisons run many at a time.
        filled[:] = 0
        for plane in range(CENTRE):
            logits, counts = output[plane, row], filled[plane // 8 * 2 + plane % 4 // 2]
            for column in range(len(logits)):
                counts[column] += logits[column] > foreground_logit
        for column in range(output.shape[2]):
            for part in range(4):
                if not filled[part, column]:
                    continue
                y, x = 2 * row + part // 2, 2 * column + part % 2
                dy = min(max(output[OFFSET_Y + part, row, column] * OFFSET_UNIT_PX, -MAX_OFFSET_PX), MAX_OFFSET_PX)
                dx = min(max(output[OFFSET_X + part, row, column] * OFFSET_UNIT_PX, -MAX_OFFSET_PX), MAX_OFFSET_PX)
                if np.isnan(dy + dx):  # it would index outside the window
                    continue
                voters[count, 0], voters[count, 1] = y, x
                # Sixteenths of a pixel add exactly, wherever in the window they fall.
                ballots[count, 0] = min(max(y + np.rint(dy * 16) / 16, 0), height - 1)
                ballots[count, 1] = min(max(x + np.rint(dx * 16) / 16, 0), width - 1)
                ballots[count, 2] = filled[part, column] / 4
                count += 1
    return voters[:count], ballots[:count]


@numba.njit(cache=True, nogil=True)
def _tally(ballots: np.ndarray, height: int, width: int) -> np.ndarray:
    """Each vote is spread over 4×4 pixels by a tent, whose peak is 1."""
    padded = np.zeros((height + 3, width + 3), np.float32)
    for index in range(len(ballots)):
        y, x, weight = ballots[index, 0], ballots[index, 1], ballots[index, 2]
        top, left = np.uint32(y), np.uint32(x)
        for row in range(4):
            share = weight * (2 - abs(top + row - 1 - y)) / 4
            for column in range(4):
                padded[top + row, left + column] += np.float32(share * (2 - abs(left + column - 1 - x)))
    return padded[1:-2, 1:-2]


@numba.njit(cache=True, nogil=True)
def _peaks(output: np.ndarray, votes: np.ndarray, min_votes: float, radius: int, min_centre: float) -> np.ndarray:
    peaks: list[int] = []
    for y in range(votes.shape[0]):
        for x in range(votes.shape[1]):
            if votes[y, x] < min_votes or not _is_highest(votes, y, x, radius):
                continue
            if output[CENTRE + y % 2 * 2 + x % 2, y // 2, x // 2] > min_centre:
                peaks.extend((y, x))
    return np.array(peaks, np.int32).reshape(-1, 2)


@numba.njit(cache=True, nogil=True, inline="always")
def _is_highest(votes: np.ndarray, y: int, x: int, radius: int) -> bool:
    for row in range(max(y - radius, 0), min(y + radius + 1, votes.shape[0])):
        for column in range(max(x - radius, 0), min(x + radius + 1, votes.shape[1])):
            higher = votes[row, column] > votes[y, x] or (votes[row, column] == votes[y, x] and (row, column) < (y, x))
            if higher and (row - y) ** 2 + (column - x) ** 2 <= radius * radius + 1:
                return False
    return True


@numba.njit(cache=True, nogil=True)
def _stand_alone(peaks: np.ndarray, votes: np.ndarray, ridge_share: float) -> np.ndarray:
    """A long nucleus's votes form a ridge with several peaks, while two nuclei have a valley between theirs."""
    alone = np.ones(len(peaks), np.bool_)
    for first in range(len(peaks)):
        y, x = peaks[first, 0], peaks[first, 1]
        # Peaks come row by row.
        for second in range(first + 1, np.searchsorted(peaks[:, 0], y + RIDGE_REACH_PX, "right")):
            dy, dx = peaks[second, 0] - y, peaks[second, 1] - x
            if dy * dy + dx * dx > RIDGE_REACH_PX**2:
                continue
            lowest = np.inf
            for step in range(RIDGE_SAMPLES):
                along = step / (RIDGE_SAMPLES - 1)
                lowest = min(lowest, votes[y + round(dy * along), x + round(dx * along)])
            if lowest > ridge_share * min(votes[y, x], votes[y + dy, x + dx]):
                alone[first if votes[y, x] < votes[y + dy, x + dx] else second] = False
    return alone


@numba.njit(cache=True, nogil=True)
def _measure(
    output: np.ndarray, voters: np.ndarray, ballots: np.ndarray, owners: np.ndarray, peaks: np.ndarray
) -> np.ndarray:
    sums = np.full((len(peaks) + 1, 7), 1e-9)
    for index in range(len(voters)):
        y, x, owner = voters[index, 0], voters[index, 1], owners[index]
        if not owner:
            continue
        logit = 0.0
        for step in (0, 1, 4, 5):
            logit += output[y % 2 * 8 + x % 2 * 2 + step, y // 2, x // 2] / 4
        # From the peak, so that the sums are the same in any window.
        dy, dx = float(y - peaks[owner - 1, 0]), float(x - peaks[owner - 1, 1])
        for column, value in enumerate((1.0, 1 / (1 + np.exp(-logit)), dy, dx, dy * dy, dx * dx, dy * dx)):
            sums[owner, column] += ballots[index, 2] * value
    measures = np.empty((3, len(sums)))
    for owner, row in enumerate(sums):
        confidence, mean_y, mean_x, yy, xx, yx = row[1:] / row[0]
        yy, xx, yx = yy - mean_y**2 + PIXEL_VARIANCE, xx - mean_x**2 + PIXEL_VARIANCE, yx - mean_y * mean_x
        stretch = np.hypot(yy - xx, 2 * yx)
        measures[:, owner] = row[0], np.sqrt((yy + xx - stretch) / (yy + xx + stretch)), confidence
    return measures


@numba.njit(cache=True, nogil=True)
def _nearest_peak(peaks: np.ndarray, ballots: np.ndarray, shape: tuple[int, int], reach_px: float) -> np.ndarray:
    """The id of the peak nearest to each vote, or 0 where none is in reach."""
    nearest = np.zeros(shape, np.int32)
    distance = np.full(shape, int(reach_px**2) + 1, np.uint8)
    reach = int(reach_px)
    for index in range(len(peaks)):
        y, x = peaks[index, 0], peaks[index, 1]
        for row in range(max(y - reach, 0), min(y + reach + 1, shape[0])):
            for column in range(max(x - reach, 0), min(x + reach + 1, shape[1])):
                squared = (row - y) ** 2 + (column - x) ** 2
                if squared < distance[row, column]:
                    distance[row, column], nearest[row, column] = squared, index + 1
    owners = np.empty(len(ballots), np.int32)
    for index in range(len(ballots)):
        owners[index] = nearest[int(ballots[index, 0] + 0.5), int(ballots[index, 1] + 0.5)]
    return owners


@numba.njit(cache=True, nogil=True)
def _paint(
    output: np.ndarray,
    voters: np.ndarray,
    ballots: np.ndarray,
    owners: np.ndarray,
    areas: np.ndarray,
    foreground_logit: float,
) -> tuple[np.ndarray, np.ndarray]:
    ids = np.zeros((4 * output.shape[1], 4 * output.shape[2]), np.int32)
    logits = np.zeros((len(areas), len(output) - CLASSES))
    for index in range(len(voters)):
        y, x, owner, weight = voters[index, 0], voters[index, 1], owners[index], ballots[index, 2]
        if not owner:
            continue
        for down in range(2):
            for right in range(2):
                logit = output[y % 2 * 8 + x % 2 * 2 + 4 * down + right, y // 2, x // 2]
                ids[2 * y + down, 2 * x + right] = owner * (logit > foreground_logit)
        for kind in range(logits.shape[1]):
            logits[owner, kind] += weight * output[CLASSES + kind, y // 2, x // 2]
    for owner in range(len(areas)):
        odds = np.exp((logits[owner] - logits[owner].max()) / areas[owner])
        logits[owner] = odds / odds.sum()
    return ids, logits
