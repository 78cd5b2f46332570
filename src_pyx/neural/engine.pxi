# What Python calls. The other files here hold the loops, written once for the type `real`.

from cpython.buffer cimport PyBUF_SIMPLE, PyBUF_STRIDES, PyBuffer_Release, PyObject_GetBuffer
from libc.stdlib cimport free

from common.checks cimport require

import numpy as np

include "lanes.pxi"
include "products.pxi"
include "scattered.pxi"
include "structures.pxi"
include "blocks.pxi"
include "units.pxi"
include "passes.pxi"
include "recurrent.pxi"
include "batches.pxi"
include "online.pxi"
include "jacobian.pxi"
include "arguments.pxi"

cdef enum:
    QUICK_WORK = 2_000_000  # Past this many multiply-adds, threads repay a full call.


cdef class Engine:
    """Runs a network whose parameters lie in the caller's array.

    Each call allocates its own working memory, so any number of threads may read one network.
    A `plan` is (rows in a block, parts, threads). A loss is a weighted sum over the rows, and NaN
    if an input is not finite. A recurrent network's `state` is updated in place.
    """

    cdef Net net
    cdef object held
    cdef Py_ssize_t n_outputs

    def __init__(
        self, const Py_ssize_t[:, ::1] table, real[::1] parameters, int loss, bint recurrent,
        const real[:, ::1] scaling,
    ):
        cdef const int[::1] counting, shifted = None
        check_table(table, parameters.shape[0])
        require(not recurrent or table.shape[0] == 2 and table[0, 0] > table[0, 1], "a state")
        counting = np.arange(max(np.max(table[:, 1]), LONGEST_BLOCK), dtype=np.intc)
        self.net = Net(
            <const Layer*>&table[0, 0], table.shape[0] - 1, table[0, 0] - recurrent * table[0, 1],
            parameters.shape[0], &parameters[0], loss, recurrent, &counting[0], NULL, NULL, NULL, 0,
        )
        if scaling is not None:
            require(scaling.shape[0] == 2 and scaling.shape[1] == self.net.n_inputs, "a scaling")
            shifted = np.append(np.flatnonzero(scaling[0]), 0).astype(np.intc)
            self.net.centre, self.net.inverse_unit = &scaling[0, 0], &scaling[1, 0]
            self.net.shifted, self.net.n_shifted = &shifted[0], shifted.shape[0] - 1
        self.n_outputs = table[self.net.last, 1]
        self.held = table, parameters, scaling, counting, shifted

    def forward_quickly(self, X):
        """The outputs for a plain array of one or a few finite rows, and otherwise None."""
        cdef Data data
        cdef Desk desk
        cdef Py_ssize_t position = 0, n_rows
        cdef int n_axes = view_plain(X, self.net.n_inputs, &data)
        if not n_axes or (data.n_rows - 1) * self.net.size > QUICK_WORK or self.net.recurrent:
            return None
        out = empty(self.n_outputs if n_axes == 1 else <object>(data.n_rows, self.n_outputs), DTYPE)
        cdef real* start = address_of(out)
        cdef void* memory = open_desk(&desk, &self.net, &data, False)
        while position < data.n_rows:
            n_rows = min(desk.capacity, data.n_rows - position)
            run_forward(&self.net, &data, &desk, position, n_rows, NULL, 1)
            store_outputs(&self.net, &desk, n_rows, start + position * self.n_outputs)
            position += n_rows
        free(memory)
        return None if desk.bad_input else out

    def step(self, x, y, double rate, Py_ssize_t n_steps):
        """Descend on one plain row, and return its loss before; None if `x` or `y` is not plain.

        Stops short of a step whose loss is not finite, and returns that.
        """
        cdef Data data
        cdef Desk desk
        cdef double first = 0
        cdef real number
        if y is None or not view_example(&self.net, x, y, &data, &number):
            return None
        cdef void* memory = open_desk(&desk, &self.net, &data, True)
        try:
            if n_steps == 1:
                step_repeatedly(&self.net, &data, &desk, rate, 1, &first)
            else:
                with nogil:
                    step_repeatedly(&self.net, &data, &desk, rate, n_steps, &first)
        finally:
            free(memory)
        return None if desk.bad_input else first

    def derive_quickly(self, x, y):
        """For one plain row, the gradient of its loss, or its Jacobian if `y` is None."""
        cdef Job job
        cdef Desk desk
        cdef Jacobian task = new_jacobian(&self.net, &job)
        cdef real number
        if not view_example(&self.net, x, y, &job.data, &number):
            return None
        out = empty(<object>(self.n_outputs, task.width) if y is None else task.width, DTYPE)
        job.net, task.out = &self.net, <char*>address_of(out)
        cdef void* memory = open_desk(&desk, &self.net, &job.data, True)
        run_forward(&self.net, &job.data, &desk, 0, 1, NULL, 1)
        if y is None:
            write_block(&task, &desk, 0, 1)
        else:
            backward(&self.net, &desk, 1, False)
            write_row(&task, &desk, 0, <real*>task.out)
        free(memory)
        return None if desk.bad_input else out

    def evaluate(
        self, Rows rows not None, const Py_ssize_t[::1] order, tuple plan, real[::1] state,
        real[:, ::1] out, real[::1] gradient,
    ):
        """Return the loss, and fill whichever of `out` and `gradient` is not None."""
        cdef Call call = Call(self, rows, order, plan, state)
        cdef Job* job = &call.job
        cdef Py_ssize_t v
        if out is not None:
            require(out.shape[0] == job.data.n_rows and out.shape[1] == self.n_outputs, "outputs")
            job.out = &out[0, 0]
        if gradient is not None:
            require(gradient.shape[0] == self.net.size and job.data.n_targets, "room, and targets")
        call.open(gradient is not None, NULL)
        with nogil:
            run_batch(job, 0, job.data.n_rows)
            for v in range(0 if gradient is None else self.net.size // LANES):
                (<vreal*>&gradient[0])[v] = summed_gradient(job.desks, job.n_parts, v)
        return total_loss(job)

    def descend(
        self, Rows rows not None, const Py_ssize_t[::1] order, tuple plan, real[::1] state,
        Py_ssize_t batch_size, tuple rule, real[:, ::1] moments, double dropout_rate, uint64_t key,
    ):
        """Step through the rows, and return their loss as each was met. `rule` fills a `Rule`.

        A `batch_size` of 0 is exact per-sample SGD, whose parts share out the columns.
        """
        cdef Call call = Call(self, rows, order, plan, state)
        cdef Job* job = &call.job
        cdef Dropout dropout = Dropout(dropout_rate, key)
        cdef Online online
        job.rule = Rule(rule[0], rule[1], rule[2], rule[3], rule[4], rule[5], rule[6], rule[7],
                        rule[8])
        require(job.data.n_targets and batch_size >= 0, "targets, and a batch size")
        require(moments.shape[0] >= (2 if job.rule.adam else job.rule.momentum != 0)
                and moments.shape[1] == self.net.size, "the rule's moments")
        if moments.shape[0]:
            job.velocity, job.squares = &moments[0, 0], &moments[moments.shape[0] - 1, 0]
        job.dropout = &dropout if dropout_rate else NULL
        if batch_size:
            call.open(True, NULL)
            with nogil:
                descend_by_batches(job, batch_size)
            return total_loss(job)
        require(call.capacity <= LONGEST_BLOCK and job.n_parts <= MOST_STRIPS
                and not self.net.recurrent, "a plan for single rows")
        call.open(False, &online)
        with nogil:
            descend_by_rows(&online)
        return online.desk.loss

    def jacobian(
        self, Rows rows not None, const Py_ssize_t[::1] order, tuple plan, real[::1] state,
        real[:, :, ::1] sensitivity, floating[:, ::1] out, double least_error,
    ):
        """Fill a row of `out` for each row and output, mixed by curvature if there are targets.

        A recurrent network carries `sensitivity` from call to call. Returns the loss.
        """
        cdef Call call = Call(self, rows, order, plan, state)
        cdef const Layer* first = self.net.layers
        cdef Jacobian task = new_jacobian(&self.net, &call.job)
        task.out, task.single = <char*>&out[0, 0], floating is float
        task.curvature, task.least_error = task.job.data.n_targets > 0, least_error
        require(out.shape[0] == task.job.data.n_rows * self.n_outputs
                and out.shape[1] == task.width, "room for the Jacobian")
        if self.net.recurrent:
            require(sensitivity is not None and sensitivity.shape[0] == 2
                    and sensitivity.shape[1] == first.n_out
                    and sensitivity.shape[2] >= (first.n_in + 1) * first.n_out + LANES,
                    "room for the sensitivities")
            task.sensitivity = Matrix(&sensitivity[0, 0, 0], sensitivity.shape[2])
            task.spare = Matrix(&sensitivity[1, 0, 0], sensitivity.shape[2])
            call.capacity = 1
        call.open(False, NULL)
        with nogil:
            each_part(write_part, &task, task.job.n_parts, task.job.n_threads)
        return total_loss(task.job)

    def squared_weights(self):
        cdef const vreal* w = <vreal*>self.net.parameters
        cdef Py_ssize_t n_vectors = self.net.layers[0].biases // LANES, start, v
        cdef double total = 0
        cdef vreal part
        for start in range(0, n_vectors, 16):
            part = splat(0)
            for v in range(start, min(start + 16, n_vectors)):
                part += w[v] * w[v]
            total += sum_lanes(part)
        return total
