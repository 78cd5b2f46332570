"""AdaBoost over all decision stumps.

Each column's non-zero entries are sorted, and cut into bins. A histogram holds each bin's weight by
class. It gives the merit of every cut between bins, and a bound on those inside a bin, so only the
few bins that could win are read entry by entry. A round only raises the weights of the wrong rows,
so only those are added to the histogram, and nothing cancels.

A stump's merit is the weight that it gets right, when each side says its heaviest class.
"""

from cython.parallel cimport prange, threadid
from libc.math cimport exp, log
from libc.stdint cimport int32_t, uint8_t
from libc.string cimport memset

import numpy as np

from common.checks cimport require

cdef double TIE = 1e-12  # As a share of the weight. The lowest column and cut win a tie.
cdef double LEAST_WEIGHT = 1e-100  # So that no row is lost for good.

cdef struct Cut:
    double merit, below, above  # The values on its two sides.
    int left, right

cdef struct Sums:
    # By class: the weight left of a cut, and all the weight.
    double* left
    const double* totals
    Py_ssize_t n_classes


cdef inline double heaviest(Sums sums, bint on_right, Py_ssize_t n_classes) noexcept nogil:
    cdef double most = -1e300, weight
    cdef Py_ssize_t k
    for k in range(n_classes):
        weight = sums.totals[k] - sums.left[k] if on_right else sums.left[k]
        most = weight if weight > most else most
    return most


cdef inline int heaviest_class(Sums sums, bint on_right, double tie) noexcept nogil:
    cdef double most = heaviest(sums, on_right, sums.n_classes)
    cdef int k = 0
    while k + 1 < sums.n_classes and (
        sums.totals[k] - sums.left[k] if on_right else sums.left[k]
    ) < most - tie:
        k += 1
    return k


cdef inline void offer(Cut* best, Sums sums, double below, double above, double tie) noexcept nogil:
    cdef double merit = heaviest(sums, False, sums.n_classes) + heaviest(sums, True, sums.n_classes)
    if merit > best.merit + tie:
        best[0] = Cut(merit, below, above, heaviest_class(sums, False, tie),
                      heaviest_class(sums, True, tie))


cdef class Booster:
    """Column j has the entries starts[j]:starts[j + 1] of `rows` and `values`, in rising order."""

    cdef const Py_ssize_t[::1] starts
    cdef const int32_t[::1] rows, labels
    cdef const double[::1] values
    cdef double[::1] weights, totals, raises, merits, bounds
    cdef double[:, ::1] histogram, scratch
    # A column's zeros have a bin without entries, whose weight is what the others leave.
    cdef Py_ssize_t[::1] first_bins, zero_bins, bin_starts
    # A group is some columns, whose bins are listed by row. It is one thread's, and fits its cache.
    cdef Py_ssize_t[::1] first_columns
    cdef Py_ssize_t[:, ::1] row_starts
    cdef int32_t[::1] bins, raised
    cdef uint8_t[::1] is_right
    cdef Cut[::1] cuts
    cdef Py_ssize_t n_raised
    cdef int n_threads

    def __cinit__(
        self, const Py_ssize_t[::1] starts not None, const int32_t[::1] rows not None,
        const double[::1] values not None, const int32_t[::1] labels not None,
        const double[::1] weights not None, int n_classes, Py_ssize_t bin_size,
        Py_ssize_t[::1] first_columns not None, int n_threads,
    ):
        cdef Py_ssize_t n = labels.shape[0], d = starts.shape[0] - 1
        require(n == weights.shape[0] and min(n, d, bin_size, n_threads) > 0, "rows and columns")
        require(starts[0] == 0 and starts[d] == rows.shape[0] == values.shape[0], "every entry")
        require(np.diff(starts).min() >= 0 and np.diff(first_columns).min() >= 0, "rising starts")
        require(first_columns[0] == 0 and np.max(first_columns) == d, "a group for each column")
        require(np.asarray(labels).view(np.uint32).max() < n_classes, "indices of classes")
        require(np.asarray(rows).view(np.uint32).max(initial=0) < n, "indices of rows")
        self.starts, self.rows, self.values, self.labels = starts, rows, values, labels
        self.first_columns, self.n_threads = first_columns, n_threads
        self.weights, self.raises = np.array(weights), np.array(weights)
        self.raised, self.n_raised = np.arange(n, dtype=np.int32), n
        self.totals = np.bincount(labels, weights, n_classes)
        self.is_right = np.empty(n, np.uint8)
        self.merits, self.bounds = np.empty((2, d))
        self.cuts = np.empty(d, np.dtype("f8, f8, f8, i4, i4"))
        self.scratch = np.empty((n_threads, 2 * n_classes + 32))
        self.make_bins(bin_size)
        self.histogram = np.zeros((n_classes, self.first_bins[d]))
        self.row_starts = np.zeros((first_columns.shape[0] - 1, n + 2), np.intp)
        self.bins = np.empty(rows.shape[0], np.int32)
        cdef Py_ssize_t group
        for group in prange(self.row_starts.shape[0], nogil=True, num_threads=n_threads):
            self.list_by_row(group)

    cdef int make_bins(self, Py_ssize_t size) except -1:
        """A run of equal values is never split, and a long one has a bin of its own."""
        cdef Py_ssize_t d = self.starts.shape[0] - 1, count = 0, j, at, stop, end, opened
        self.first_bins, self.zero_bins = np.empty(d + 1, np.intp), np.full(d, -1, np.intp)
        self.bin_starts = np.empty(2 * (self.rows.shape[0] // size) + 3 * d + 1, np.intp)
        with nogil:
            for j in range(d):
                self.first_bins[j], at, stop = count, self.starts[j], self.starts[j + 1]
                opened = at - size
                while True:
                    if (self.zero_bins[j] < 0 and stop - self.starts[j] < self.labels.shape[0]
                            and (at == stop or self.values[at] > 0)):
                        self.zero_bins[j], self.bin_starts[count] = count, at
                        count, opened = count + 1, at - size
                    if at == stop:
                        break
                    end = at + 1
                    while end < stop and self.values[end] == self.values[at]:
                        end += 1
                    if at - opened >= size or end - at >= size:
                        self.bin_starts[count], count, opened = at, count + 1, at
                    at = end
        self.first_bins[d], self.bin_starts[count] = count, self.rows.shape[0]
        return require(count < 2**31, "fewer than 2**31 bins")

    cdef void list_by_row(self, Py_ssize_t group) noexcept nogil:
        cdef Py_ssize_t first = self.first_columns[group], stop = self.first_columns[group + 1]
        cdef Py_ssize_t* places = &self.row_starts[group, 1]
        cdef Py_ssize_t entry, bin, i
        self.row_starts[group, 0] = places[0] = self.starts[first]
        for entry in range(self.starts[first], self.starts[stop]):
            places[self.rows[entry] + 1] += 1
        for i in range(self.labels.shape[0]):
            places[i + 1] += places[i]
        for bin in range(self.first_bins[first], self.first_bins[stop]):
            for entry in range(self.bin_starts[bin], self.bin_starts[bin + 1]):
                self.bins[places[self.rows[entry]]] = bin
                places[self.rows[entry]] += 1

    cdef void add_raises(self, Py_ssize_t group) noexcept nogil:
        cdef const Py_ssize_t* places = &self.row_starts[group, 0]
        cdef const int32_t* bins = &self.bins[0]
        cdef const int32_t* raised = &self.raised[0]
        cdef const int32_t* labels = &self.labels[0]
        cdef const double* raises = &self.raises[0]
        cdef double* histogram = &self.histogram[0, 0]
        cdef Py_ssize_t n_bins = self.histogram.shape[1], i, entry
        cdef double* own
        cdef double amount
        for i in range(self.n_raised):
            own, amount = histogram + labels[raised[i]] * n_bins, raises[i]
            for entry in range(places[raised[i]], places[raised[i] + 1]):
                own[bins[entry]] += amount

    cdef inline double lowest_in(self, Py_ssize_t bin) noexcept nogil:
        cdef Py_ssize_t first = self.bin_starts[bin]
        return self.values[first] if first < self.bin_starts[bin + 1] else 0

    cdef inline double highest_in(self, Py_ssize_t bin) noexcept nogil:
        cdef Py_ssize_t stop = self.bin_starts[bin + 1]
        return self.values[stop - 1] if self.bin_starts[bin] < stop else 0

    cdef void weigh_zeros(self, Py_ssize_t j) noexcept nogil:
        cdef Py_ssize_t k, bin
        cdef double rest
        for k in range(self.totals.shape[0]):
            self.histogram[k, self.zero_bins[j]], rest = 0, self.totals[k]
            for bin in range(self.first_bins[j], self.first_bins[j + 1]):
                rest -= self.histogram[k, bin]
            self.histogram[k, self.zero_bins[j]] = max(rest, 0)

    cdef inline void survey_bins(
        self, Py_ssize_t j, Sums sums, Py_ssize_t n_classes
    ) noexcept nogil:
        cdef double best = 0, bound = 0, left, right, right_before
        cdef const double* histogram = &self.histogram[0, 0]
        cdef Py_ssize_t n_bins = self.histogram.shape[1], k, bin
        for k in range(n_classes):
            sums.left[k] = 0
        right = heaviest(sums, True, n_classes)
        for bin in range(self.first_bins[j], self.first_bins[j + 1]):
            for k in range(n_classes):
                sums.left[k] += histogram[k * n_bins + bin]
            right_before, left = right, heaviest(sums, False, n_classes)
            right = heaviest(sums, True, n_classes)
            best, bound = max(best, left + right), max(bound, left + right_before)
        self.merits[j], self.bounds[j] = best, bound

    cdef void survey(self, Py_ssize_t group, Sums sums) noexcept nogil:
        """For each column, the best merit between bins, and a bound on all."""
        cdef double[2] pair
        cdef Py_ssize_t j
        self.add_raises(group)
        for j in range(self.first_columns[group], self.first_columns[group + 1]):
            if self.zero_bins[j] >= 0:
                self.weigh_zeros(j)
            if sums.n_classes == 2:  # These sums stay in registers.
                self.survey_bins(j, Sums(&pair[0], sums.totals, 2), 2)
            else:
                self.survey_bins(j, sums, sums.n_classes)

    cdef void read_bin(self, Py_ssize_t bin, Sums sums, Cut* best, double tie) noexcept nogil:
        """The right side only loses weight, so its last known merit is a bound."""
        cdef double left = heaviest(sums, False, sums.n_classes)
        cdef double right = heaviest(sums, True, sums.n_classes)
        cdef Py_ssize_t entry, label
        for entry in range(self.bin_starts[bin], self.bin_starts[bin + 1] - 1):
            label = self.labels[self.rows[entry]]
            sums.left[label] += self.weights[self.rows[entry]]
            left = max(left, sums.left[label])
            if left + right > best.merit + tie and self.values[entry] < self.values[entry + 1]:
                right = heaviest(sums, True, sums.n_classes)
                offer(best, sums, self.values[entry], self.values[entry + 1], tie)

    cdef Cut best_cut(self, Py_ssize_t j, Sums sums, double to_beat, double tie) noexcept nogil:
        cdef Cut best = Cut(to_beat, 0, 0, -1, -1)
        cdef Sums inside = Sums(sums.left + sums.n_classes, sums.totals, sums.n_classes)
        cdef Py_ssize_t k, bin
        cdef double bound
        for k in range(sums.n_classes):
            sums.left[k] = 0
        for bin in range(self.first_bins[j], self.first_bins[j + 1]):
            bound = heaviest(sums, True, sums.n_classes)
            for k in range(sums.n_classes):
                inside.left[k] = sums.left[k]
                sums.left[k] += self.histogram[k, bin]
            if bound + heaviest(sums, False, sums.n_classes) <= best.merit:
                continue
            if self.lowest_in(bin) < self.highest_in(bin):
                self.read_bin(bin, inside, &best, tie)
            if bin + 1 < self.first_bins[j + 1]:
                offer(&best, sums, self.highest_in(bin), self.lowest_in(bin + 1), tie)
        return best

    cdef inline Sums sums_of(self, int thread) noexcept nogil:
        return Sums(&self.scratch[thread, 0], &self.totals[0], self.totals.shape[0])

    cdef Py_ssize_t choose(self, Cut* best, double total) noexcept nogil:
        """The best stump's column, or -1 if none beats saying one class everywhere."""
        cdef Py_ssize_t d = self.merits.shape[0], chosen = -1, group, j
        cdef Py_ssize_t n_groups = self.row_starts.shape[0]
        cdef double tie = TIE * total, to_beat = 0
        cdef Sums sums = self.sums_of(0)
        for group in prange(n_groups, schedule="static", num_threads=self.n_threads):
            self.survey(group, self.sums_of(threadid()))
        memset(sums.left, 0, sums.n_classes * sizeof(double))
        best[0] = Cut(heaviest(sums, True, sums.n_classes), 0, 0, 0, 0)
        best.left = best.right = heaviest_class(sums, True, tie)
        for j in range(d):
            to_beat = max(to_beat, self.merits[j] - 3 * tie)
        to_beat = max(to_beat, best.merit)
        for group in prange(n_groups, schedule="static", num_threads=self.n_threads):
            for j in range(self.first_columns[group], self.first_columns[group + 1]):
                self.cuts[j].merit = 0
                if self.bounds[j] > to_beat:
                    self.cuts[j] = self.best_cut(j, self.sums_of(threadid()), to_beat, tie)
        for j in range(d):
            if self.cuts[j].merit > best.merit + tie and self.cuts[j].left >= 0:
                best[0], chosen = self.cuts[j], j
        return chosen

    cdef double list_wrong_rows(self, Py_ssize_t j, Cut cut) noexcept nogil:
        """Returns their weight."""
        cdef uint8_t* is_right = &self.is_right[0]
        cdef int32_t* raised = &self.raised[0]
        cdef const int32_t* labels = &self.labels[0]
        cdef Py_ssize_t count = 0, i
        cdef int[2] said = [cut.left, cut.right]
        cdef double[4] wrong = [0, 0, 0, 0]
        memset(is_right, 0 > cut.below, self.labels.shape[0])
        if j >= 0:
            for i in range(self.starts[j], self.starts[j + 1]):
                is_right[self.rows[i]] = self.values[i] > cut.below
        for i in range(self.labels.shape[0]):
            raised[count] = i
            count += labels[i] != said[is_right[i]]
        for i in range(count):
            self.raises[i] = self.weights[raised[i]]
            wrong[i & 3] += self.raises[i]
        self.n_raised = count
        return (wrong[0] + wrong[1]) + (wrong[2] + wrong[3])

    cdef void raise_weights(self, double growth) noexcept nogil:
        cdef Py_ssize_t i = 0, label
        cdef double total
        while i < self.n_raised:
            label, total = self.labels[self.raised[i]], 0
            while i < self.n_raised and self.labels[self.raised[i]] == label:
                self.raises[i] *= growth
                self.weights[self.raised[i]] += self.raises[i]
                total, i = total + self.raises[i], i + 1
            self.totals[label] += total

    cdef void start_afresh(self, double total) noexcept nogil:
        """Normalise the weights, and have the histogram summed again."""
        cdef Py_ssize_t i
        self.histogram[:, :] = 0
        self.totals[:] = 0
        for i in range(self.labels.shape[0]):
            self.weights[i] = self.raises[i] = max(self.weights[i] / total, LEAST_WEIGHT)
            self.totals[self.labels[i]] += self.weights[i]
            self.raised[i] = i
        self.n_raised = self.labels.shape[0]

    cdef double total_weight(self) noexcept nogil:
        cdef double total = 0
        cdef Py_ssize_t k
        for k in range(self.totals.shape[0]):
            total += self.totals[k]
        return total

    def run(self, double learning_rate, Py_ssize_t[:, ::1] choices, double[:, ::1] figures):
        """Play a round for each row of the outputs, until a stump is perfect or useless.

        `choices` gets the column and the two classes. `figures` gets the values on either side of
        the cut, the error and the vote. Returns the number of stumps made.
        """
        cdef Py_ssize_t n_classes = self.totals.shape[0], count = 0, j
        cdef double total, error, vote
        cdef Cut cut
        require(choices.shape[0] == figures.shape[0], "both outputs for each round")
        require(choices.shape[1] == 3 and figures.shape[1] == 4, "room for a stump")
        with nogil:
            while count < choices.shape[0]:
                if self.total_weight() > 1e30:
                    self.start_afresh(self.total_weight())
                total = self.total_weight()
                j = self.choose(&cut, total)
                error = self.list_wrong_rows(j, cut) / total
                if error >= 1 - 1.0 / n_classes - 4 * TIE:
                    break
                vote = learning_rate * log((n_classes - 1) * (1 - error) / max(error, LEAST_WEIGHT))
                choices[count, 0], choices[count, 1], choices[count, 2] = j, cut.left, cut.right
                figures[count, 0], figures[count, 1] = cut.below, cut.above
                figures[count, 2], figures[count, 3] = error, vote
                count += 1
                if not self.n_raised:
                    break
                self.raise_weights(exp(vote) - 1)
        return count
