"""Small random ONNX graphs, each made from a seed.

Any value may be read again later, or be an output, so that chains and blocks are often not quite
what the importer and the compiler look for. Shapes leave the batch out."""

import math
import random

import numpy as np
from onnx import TensorProto, helper, numpy_helper

FUNCTIONS = [
    "Relu",
    "Relu",
    "Relu",
    "Sigmoid",
    "Tanh",
    "LeakyRelu",
    "HardSwish",
    "HardSigmoid",
    "Elu",
    "Softplus",
    "Neg",
]


class Graph:
    def __init__(self, seed):
        self.random, self.numbers = random.Random(seed), np.random.default_rng(seed)
        self.pick = self.random.choice
        self.nodes, self.constants, self.shapes, self.inputs = [], [], {}, []

    def chance(self, p):
        return self.random.random() < p

    def input(self, shape):
        self.inputs.append(name := f"x{len(self.inputs)}")
        self.shapes[name] = tuple(shape)
        return name

    def constant(self, value, dtype=np.float32):
        name = f"c{len(self.constants)}"
        self.constants.append(numpy_helper.from_array(np.asarray(value, dtype), name))
        return name

    def integers(self, value):
        return self.constant(value, np.int64)

    def weights(self, *shape, fan_in=1):
        return self.constant(self.numbers.normal(0, fan_in**-0.5, shape))

    def factors(self, *shape):
        return self.constant(self.numbers.uniform(0.5, 1.5, shape))

    def node(self, op, *inputs, shape=None, **attributes):
        name = f"v{len(self.nodes)}"
        if shape is None:
            shape = np.broadcast_shapes(*(self.shapes[i] for i in inputs if i in self.shapes))
        self.nodes.append(helper.make_node(op, inputs, [name], **attributes))
        self.shapes[name] = tuple(map(int, shape))
        return name

    def either_way(self, op, a, b):
        return self.node(op, *self.pick([(a, b), (b, a)]))

    def axis(self, x):
        return self.random.randint(1, len(self.shapes[x]))

    def axes(self, x):
        return sorted({self.axis(x) for _ in range(self.random.randint(1, 3))})

    def sizes(self, x, changes):
        return [changes.get(i, n) for i, n in enumerate(self.shapes[x], 1)]

    def earlier(self, fits):
        return self.pick([name for name, shape in self.shapes.items() if fits(shape)])

    def model(self, outputs, batch):
        def ends(names):
            shapes = [(name, (batch, *self.shapes[name])) for name in names]
            return [helper.make_tensor_value_info(n, TensorProto.FLOAT, s) for n, s in shapes]

        graph = helper.make_graph(self.nodes, "g", ends(self.inputs), ends(outputs), self.constants)
        return helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=8)


# ---- Steps on any axes ----


def transpose(g, x):
    shape = g.shapes[x]
    order = g.random.sample(range(len(shape)), len(shape))
    perm = [0] + [i + 1 for i in order]
    return g.node("Transpose", x, perm=perm, shape=[shape[i] for i in order])


def reshape(g, x):
    shape, at = list(g.shapes[x]), g.axis(x) - 1
    if len(shape) < 4 and g.chance(0.6):
        part = g.pick([n for n in range(1, shape[at] + 1) if shape[at] % n == 0])
        shape[at : at + 1] = part, shape[at] // part
    else:
        shape[at : at + 2] = [math.prod(shape[at : at + 2])]
    return g.node("Reshape", x, g.integers([g.pick([0, -1]), *shape]), shape=shape)


def cut(g, x):
    axis, step = g.axis(x), g.pick([1, 1, 2, -1, -2])
    size = g.shapes[x][axis - 1]
    start, end = g.random.randrange(size), 99 * step
    lists = (g.integers([n]) for n in (start, end, axis, step))
    count = len(range(size)[start:end:step]) if size < 99 else 0
    return g.node("Slice", x, *lists, shape=g.sizes(x, {axis: count})) if count else x


def gather(g, x):
    axis = g.axis(x)
    size = g.shapes[x][axis - 1]
    picks = g.integers(g.numbers.integers(-size, size, count := g.random.randint(1, 5)))
    return g.node("Gather", x, picks, axis=axis, shape=g.sizes(x, {axis: count}))


def concat(g, x, axis=None):
    axis = axis or g.axis(x)
    own = g.shapes[x]

    def fits(s):
        return len(s) == len(own) and s[: axis - 1] + s[axis:] == own[: axis - 1] + own[axis:]

    parts = g.random.sample([x, g.earlier(fits), g.earlier(fits)][: (n := g.pick([2, 2, 3]))], n)
    size = sum(g.shapes[part][axis - 1] for part in parts)
    return g.node("Concat", *parts, axis=axis, shape=g.sizes(x, {axis: size}))


def tile(g, x):
    repeats = [g.pick([1, 1, 2]) for _ in g.shapes[x]]
    return g.node("Tile", x, g.integers([1, *repeats]), shape=np.multiply(g.shapes[x], repeats))


def pad(g, x):
    mode = g.pick(["constant", "constant", "edge", "reflect"])
    ends = np.array([[g.pick([0, 0, min(1, n - 1)]) for n in g.shapes[x]] for _ in range(2)])
    inputs = g.integers([0, *ends[0], 0, *ends[1]]), g.constant(g.pick([0, 0, 1.5]))
    return g.node("Pad", x, *inputs, mode=mode, shape=ends.sum(0) + g.shapes[x])


def reduce(g, x, op=None, axes=None):
    keeps = bool(op) or g.chance(0.6)
    axes, op = axes or g.axes(x), op or g.pick(["ReduceMean", "ReduceMax", "ReduceL2"])
    shape = g.sizes(x, dict.fromkeys(axes, 1))
    rest = [n for i, n in enumerate(shape, 1) if i not in axes]
    keeps = keeps or not rest
    return g.node(op, x, axes=axes, keepdims=int(keeps), shape=shape if keeps else rest)


def softmax(g, x):
    return g.node("Neg", g.node(g.pick(["Softmax", "LogSoftmax"]), x, axis=g.axis(x)))


def with_value(g, x):
    own = g.shapes[x]

    def fits(s):
        return len(s) == len(own) and all(1 in p or p[0] == p[1] for p in zip(s, own, strict=True))

    return g.either_way(g.pick(["Add", "Add", "Mul", "Sub", "Max"]), x, g.earlier(fits))


def with_constant(g, x):
    shape = g.pick([g.shapes[x], g.shapes[x], ()])
    kept = g.pick([[g.axis(x)], [g.axis(x)], g.axes(x)])
    shape = [n if i in kept else 1 for i, n in enumerate(shape, 1)][g.pick([0, kept[0] - 1]) :]
    op = g.pick(["Add", "Add", "Mul", "Mul", "Sub", "Div", "Min", "PRelu"])
    constant = g.factors(*shape)
    return g.node(op, x, constant) if op in ("Div", "PRelu") else g.either_way(op, x, constant)


def product(g, x):
    shape, units = g.shapes[x], g.pick([1, 3, 4, 16])
    if len(shape) > 1 and g.chance(0.25):
        weights = g.weights(units, shape[-2], fan_in=shape[-2])
        return g.node("MatMul", weights, x, shape=(*shape[:-2], units, shape[-1]))
    weights = g.weights(shape[-1], units, fan_in=shape[-1])
    return g.node("MatMul", x, weights, shape=(*shape[:-1], units))


def layer_norm(g, x):
    axis = g.axis(x)
    last = g.shapes[x][axis - 1 :]
    inputs = g.factors(*last), g.weights(*last)
    return g.node("LayerNormalization", x, *inputs, axis=axis, epsilon=0.1)


def norm_chain(g, x):
    axes = g.axes(x)
    centred = g.node("Sub", x, reduce(g, x, "ReduceMean", axes)) if g.chance(0.8) else x
    square = g.node("Pow", centred, g.constant(g.pick([2, 2, 2, 2, 4])))
    variance = reduce(g, square, "ReduceMean", axes if g.chance(0.8) else None)
    y = g.node("Div", centred, g.node("Sqrt", g.either_way("Add", variance, g.constant(0.1))))
    for op in ("Mul", "Add")[: g.pick([0, 1, 2, 2])]:
        axis = g.axis(y)
        size = g.shapes[y][axis - 1]
        y = g.either_way(op, y, g.factors(size, *[1] * (len(g.shapes[y]) - axis)))
    return y


def function(g, x):
    def number(usual):
        return g.constant(usual if g.chance(0.9) else usual * 1.25)

    form = g.pick(["node"] * 5 + ["clip", "silu", "gelu", "swish"])
    if form == "node":
        return g.node(g.pick(FUNCTIONS), x)
    if form == "clip":
        return g.node("Clip", x, g.constant(g.pick([0, -1])), g.constant(g.pick([6, 1])))
    if form == "silu":
        return g.either_way("Mul", x, g.node("Sigmoid", x))
    if form == "gelu":
        gate = g.either_way("Add", g.node("Erf", g.node("Div", x, number(2**0.5))), number(1))
        return g.either_way("Mul", g.either_way("Mul", x, gate), number(0.5))
    ramp = g.node("Clip", g.either_way("Add", x, number(3)), number(0), number(6))
    return g.node("Div", g.either_way("Mul", x, ramp), number(6))


# ---- Steps on images ----

WIDTHS = [3, 8, 16, 16, 20, 32, 32, 48]


def conv(g, x, taps=None, filters=None, groups=1):
    channels, *sizes = g.shapes[x]
    taps, filters = taps or g.pick([1, 3, 3]), filters or g.pick([channels, *WIDTHS])
    stride, dilation = g.pick([1] * 7 + [2]), g.pick([1] * 9 + [2])
    reach = dilation * (taps - 1) + 1
    pads = [reach // 2] * 2 * len(sizes)
    if g.chance(0.15):
        pads = [g.random.randint(0, 2) if n >= reach else reach // 2 for n in sizes * 2]
    shape = [(n + sum(pads[i :: len(sizes)]) - reach) // stride + 1 for i, n in enumerate(sizes)]
    one = (channels // groups, *[taps] * len(sizes))
    inputs = [g.weights(filters, *one, fan_in=math.prod(one)), g.weights(filters)][: g.pick([1, 2])]
    window = {"strides": [stride] * len(sizes), "dilations": [dilation] * len(sizes), "pads": pads}
    return g.node("Conv", x, *inputs, group=groups, **window, shape=(filters, *shape))


def batch_norm(g, x):
    c = g.shapes[x][0]
    tensors = g.factors(c), g.weights(c), g.weights(c), g.factors(c)
    return g.node("BatchNormalization", x, *tensors, epsilon=0.1)


def instance_norm(g, x):
    c, *sizes = g.shapes[x]
    if g.chance(0.7) or c % 4:
        return g.node("InstanceNormalization", x, g.factors(c), g.weights(c), epsilon=0.1)
    y = g.node("Reshape", x, g.integers([0, 4, -1]), shape=(4, c // 4 * math.prod(sizes)))
    y = g.node("InstanceNormalization", y, g.constant([1] * 4), g.constant([0] * 4), epsilon=0.1)
    y = g.node("Reshape", y, g.integers([0, c, *sizes]), shape=g.shapes[x])
    ones = [1] * len(sizes)
    return g.node("Add", g.node("Mul", y, g.factors(c, *ones)), g.weights(c, *ones))


def finish(g, x):
    """What may follow a convolution."""
    for step, p in (g.pick([batch_norm, batch_norm, instance_norm]), 0.5), (add, 0.2):
        x = step(g, x) if g.chance(p) else x
    return function(g, x) if g.chance(0.7) else x


def add(g, x):
    return g.either_way("Add", x, g.earlier(lambda s: s == g.shapes[x]))


def unit(g, x):
    return finish(g, conv(g, x))


def gate(g, x):
    c, *sizes = g.shapes[x]
    y = g.node("GlobalAveragePool", x, shape=(c, *[1] * len(sizes)))
    for filters in g.pick([4, 7]), g.pick([c] * 5 + [1]):
        weights = g.weights(filters, g.shapes[y][0], *[1] * len(sizes), fan_in=4)
        y = g.node("Conv", y, weights, g.weights(filters), shape=(filters, *[1] * len(sizes)))
        y = function(g, y) if g.chance(0.8) else finish(g, y)
    return g.either_way("Mul", x, y)


def inverted_block(g, x):
    y = finish(g, conv(g, x, 1)) if g.chance(0.7) else x
    if g.chance(0.8):
        y = finish(g, conv(g, y, g.pick([3, 3, 5, 7]), g.shapes[y][0], g.shapes[y][0]))
    y = conv(g, gate(g, y) if g.chance(0.4) else y, 1, g.shapes[x][0])
    if g.chance(0.3):
        y = g.node("Mul", y, g.factors(g.shapes[y][0], *[1] * (len(g.shapes[y]) - 1)))
    return add(g, y) if g.chance(0.5) else finish(g, y)


def pool(g, x):
    c, *sizes = g.shapes[x]
    if min(sizes) < 2:
        return x
    window = dict.fromkeys(["kernel_shape", "strides"], [2] * len(sizes))
    op = g.pick(["MaxPool", "AveragePool", "AveragePool"])
    return g.node(op, x, **window, shape=(c, *(n // 2 for n in sizes)))


def dense_block(g, x):
    y = conv(g, function(g, batch_norm(g, concat(g, x, 1))), 1)
    return pool(g, y) if g.chance(0.4) else y


def skip(g, x):
    """Two normalised tensors are joined, as in a U-Net."""
    for _ in range(2):
        x = instance_norm(g, conv(g, x, 3, g.pick([16, 32])))
        x = g.node("LeakyRelu", x, alpha=g.pick([0.01, 0.0, -0.5, 2.0]))
    return finish(g, conv(g, concat(g, x, 1) if g.chance(0.7) else x))


def upsample(g, x):
    c, *sizes = g.shapes[x]
    larger, twos = [2 * n for n in sizes], [2] * len(sizes)
    if g.chance(0.5):
        scales, mode = g.constant([1, 1, *twos]), g.pick(["nearest", "linear"])
        return g.node("Resize", x, "", scales, mode=mode, shape=(c, *larger))
    inputs = g.weights(c, filters := g.pick(WIDTHS), *twos, fan_in=c), g.weights(filters)
    return g.node("ConvTranspose", x, *inputs, strides=twos, shape=(filters, *larger))


def shuffle(g, x):
    c, *sizes = g.shapes[x]
    if c % 2 or len(sizes) > 2:
        return x
    y = g.node("Reshape", x, g.integers([0, 2, c // 2, *sizes]), shape=(2, c // 2, *sizes))
    perm = [0, 2, 1, *range(3, 3 + len(sizes))]
    y = g.node("Transpose", y, perm=perm, shape=(c // 2, 2, *sizes))
    return g.node("Reshape", y, g.integers([0, c, *sizes]), shape=g.shapes[x])


def as_image(g, x):
    """Whatever view x is, a window takes its first axis for the channels."""
    return g.pick([conv, pool, upsample])(g, x) if len(g.shapes[x]) > 1 else x


VIEW_STEPS = [transpose, transpose, reshape, reshape, cut, gather, concat, tile, pad, reduce]
VIEW_STEPS += [softmax, with_value, with_value, with_constant, with_constant, product]
VIEW_STEPS += [layer_norm, norm_chain, function, as_image, as_image]
IMAGE_STEPS = [unit, unit, inverted_block, inverted_block, dense_block, skip, gate, pool, add]
IMAGE_STEPS += [upsample, shuffle, finish, pad, cut, with_constant, with_value, concat]
MOST_VALUES = 100_000


def random_graph(seed, batch):
    """Even seeds move small tensors about, and odd ones make convolutional networks."""
    g = Graph(seed)
    if seed % 2:
        sizes = g.pick([[40], [9, 12], [7, 7], [14, 14], [30, 23], [1, 1], [4, 6, 9]])
        shape, steps = [g.pick(WIDTHS), *sizes], IMAGE_STEPS
    else:
        shape, steps = (
            [g.pick([1, 2, 3, 4, 4, 6]) for _ in range(g.pick([1, 2, 3, 3, 4]))],
            VIEW_STEPS,
        )
    x = g.input(shape)
    if g.chance(0.2):
        x = g.node("Sub", x, g.input([g.pick([1, n, n]) for n in shape]))
    x = function(g, x) if seed % 2 == 0 else unit(g, x)
    for _ in range(g.random.randint(1, 4 if seed % 2 else 8)):
        y = g.pick(steps)(g, x)
        x = y if math.prod(g.shapes[y]) <= MOST_VALUES else x
    # A last softmax or sigmoid over classes would be left off.
    outputs = [g.node("Neg", x) if len(g.shapes[x]) < 2 or math.prod(g.shapes[x][1:]) == 1 else x]
    others = [g.pick(g.nodes).output[0] for _ in range(g.random.randrange(3))]
    return g.model(list(dict.fromkeys(outputs + others)), batch)
