"""The ops of the gallery and of further_ops.yaml in plain PyTorch, with calls that span tiles."""

import itertools

import torch
import torch.nn.functional as F

FORMULAS = {}  # by op: the function, its inputs and its attributes
RANDOM = torch.manual_seed(0)


def formula(*inputs, **attrs):
    """A tuple stands for random floats of that shape."""

    def register(function):
        tensors = [
            (
                torch.randn(each, dtype=torch.float64, generator=RANDOM)
                if type(each) is tuple
                else each
            )
            for each in inputs
        ]
        FORMULAS[function.__name__] = function, tensors, attrs
        return function

    return register


def integers(low, high, *shape):
    return torch.randint(low, high, shape, generator=RANDOM)


def scaled(factor, *shape):
    return factor * torch.rand(shape, dtype=torch.float64, generator=RANDOM)


def steps(*tensors):
    return zip(*(tensor.unbind(1) for tensor in tensors), strict=True)


def squared_distances(x, y):
    return (x[..., None, :] - y[..., None, :, :]).square().sum(-1)


@formula((3, 23, 300), integers(0, 5, 3, 23), ignore_index=2, smoothing=0.1)
def cross_entropy(logits, labels, ignore_index, smoothing):
    options = {"ignore_index": ignore_index, "label_smoothing": smoothing}
    return F.cross_entropy(logits.mT, labels, reduction="none", **options)


@formula((2, 3, 37, 22), (37, 22), (37, 22))
def rope(x, cosine, sine):
    low, high = x.chunk(2, -1)
    return x * cosine + torch.cat([-high, low], -1) * sine


@formula((3, 19, 131), (19, 4))
def causal_conv(x, w):
    return F.silu(F.conv1d(F.pad(x, (3, 0)), w[:, None], groups=len(w)))


@formula((2, 13, 18, 5), (3, 4, 5, 21), stride=2, pad=1)
def convolve(x, filters, stride, pad):
    return F.conv2d(x.movedim(3, 1), filters.permute(3, 2, 0, 1), None, stride, pad).movedim(1, 3)


@formula((2, 13, 11, 19), size=3)
def pool(x, size):
    return x.unfold(1, size, size).unfold(2, size, size).amax((-1, -2))


@formula((3, 150, 70), (3, 150, 70))
def gated_scan(gate, x):
    states = [0]
    for keep, new in steps(gate.sigmoid(), x):
        states.append(keep * states[-1] + new)
    return torch.stack(states[1:], 1)


@formula((2, 75, 70), scaled(1, 2, 75, 70), scaled(-2, 70, 9), (2, 75, 9), (2, 75, 9))
def selective_scan(u, dt, a, b, c):
    h, ys = 0, []
    for u_t, dt_t, b_t, c_t in steps(u[..., None], dt[..., None], b[:, :, None], c[..., None]):
        h = (dt_t * a).exp() * h + dt_t * u_t * b_t
        ys.append((h @ c_t)[..., 0])
    return torch.stack(ys, 1)


@formula((21, 70), (21, 70), integers(0, 9, 21, 70) == 0, (21,), gamma=0.9, lam=0.8)
def advantage(reward, value, done, last_value, gamma, lam):
    discount = gamma * (~done).double()
    errors = reward + discount * torch.cat([value[:, 1:], last_value[:, None]], 1) - value
    sums = [0]
    for error, factor in steps(errors.flip(1), discount.flip(1)):
        sums.append(error + lam * factor * sums[-1])
    return torch.stack(sums[:0:-1], 1)


@formula((130, 3), (300, 3), (300,))
def kernel_sum(x, y, weight):
    return (-squared_distances(x, y)).exp() @ weight


@formula((3, 45, 7), (70, 7))
def nearest(x, centres):
    distance, index = squared_distances(x, centres).min(-1)
    return index, distance


@formula((2, 2, 130, 20), (2, 1, 150, 20), (2, 1, 150, 17))
def attention(q, k, v):
    return F.scaled_dot_product_attention(q, k, v, is_causal=True)


@formula((5, 27, 20))
def dot_interaction(x):
    return x @ x.mT


@formula((90, 21), integers(0, 90, 500), integers(0, 80, 500), (500,))
def messages(x, source, target, weight):
    return torch.zeros_like(x).index_add(0, target, x[source] * weight[:, None])


@formula((90, 21), integers(0, 90, 300), integers(0, 300, 120).sort().values)
def bag_mean(table, ids, offsets):
    used = ids[offsets[0] : offsets[-1]]
    return F.embedding_bag(used, table, offsets - offsets[0], mode="mean", include_last_offset=True)


@formula((70, 5), (300, 5), (300,), k=4)
def neighbours(x, others, penalty, k):
    distance, index = (squared_distances(x, others) + penalty).topk(k, largest=False)
    return index, distance


@formula((3, 50, 70), (3, 50, 70), (3, 50, 70), 0.125, 0.75)
def apply_trust_ratio(var, m, grad, lr, beta):
    m = beta * m + var.norm() / grad.norm() * grad
    return var - lr * m, m


@formula((130, 70), scaled(1, 130), scaled(1, 70), (130, 70), 0.125, 0.75)
def apply_factored(var, rows, cols, grad, lr, beta):
    rows, cols = grad.square().mean(1).lerp(rows, beta), grad.square().mean(0).lerp(cols, beta)
    step = grad / (rows.outer(cols) / rows.mean()).sqrt()
    return var - lr * step / step.square().mean().sqrt().clamp(min=1), rows, cols


@formula((3, 40, 3, 20), scaled(0.2, 3, 20, 20), (3, 20))
def gru(x, w, start):
    h, ys = start, []
    for (new,) in steps(x):
        h = torch.gru_cell(new.flatten(1), h, torch.eye(60).double(), w.mT.flatten(0, 1))
        ys.append(h)
    return torch.stack(ys, 1)


@formula((3, 40, 4, 20), scaled(0.2, 4, 20, 20), torch.tensor([40, 0, 17]))
def lstm(x, w, lengths):
    state = [torch.zeros(3, 20).double()] * 2
    for i, (new,) in enumerate(steps(x)):
        after = torch.lstm_cell(new.flatten(1), state, torch.eye(80).double(), w.mT.flatten(0, 1))
        state = [a.where(i < lengths[:, None], b) for a, b in zip(after, state, strict=True)]
    return tuple(state)


@formula((2, 70, 12), (2, 70, 12), (2, 70, 19), (2, 70))
def delta_rule(q, k, v, beta):
    memory, ys = torch.zeros(2, 12, 19).double(), []
    rows = (each[:, :, None] for each in (q, F.normalize(k, dim=-1), v))
    for query, key, value, rate in steps(*rows, beta.sigmoid()[..., None, None]):
        memory = memory + rate * key.mT @ (value - key @ memory)
        ys.append(query @ memory)
    return torch.cat(ys, 1)


@formula((2, 70, 12), (2, 70, 12), (2, 70, 19), (12,))
def linear_attention(q, k, v, decay):
    back = (torch.arange(70)[:, None] - torch.arange(70)).clamp(min=0)
    factors = F.softplus(q), F.softplus(k), decay.sigmoid() ** back[..., None]
    weights = torch.einsum("bmd,bnd,mnd->bmn", *factors).tril()
    return weights @ v / weights.sum(-1, keepdim=True)


@formula((3, 19, 2), (3, 21, 2))
def soft_warp(x, y):
    apart, costs = squared_distances(x, y), {(-1, -1): torch.zeros(3).double()}
    for i, j in itertools.product(range(19), range(21)):
        before = [costs[at] for at in [(i - 1, j), (i, j - 1), (i - 1, j - 1)] if at in costs]
        costs[i, j] = apart[:, i, j] - (-torch.stack(before)).logsumexp(0)
    return costs[18, 20]


@formula((3, 40, 11), (11, 11))
def chain_score(emission, transition):
    alpha = emission[:, 0]
    for (scores,) in steps(emission[:, 1:]):
        alpha = scores + (alpha[..., None] + transition).logsumexp(1)
    return alpha.logsumexp(1)


@formula((90, 11), (90, 11), integers(0, 90, 400), integers(0, 80, 400))
def edge_attention(q, k, source, target):
    weights = (q[target] * k[source]).sum(1).exp()
    shares = weights / torch.zeros(90).double().index_add(0, target, weights)[target]
    return messages(k, source, target, shares)


@formula((2, 9, 9, 5), (integers(-8, 40, 2, 130, 2).double() + 0.5) / 4)
def bilinear(image, points):
    grid = points[:, None] / 4 - 1
    return F.grid_sample(image.movedim(3, 1), grid, align_corners=True)[:, :, 0].mT


@formula((5, 70), integers(0, 9, 5, 70))
def list_loss(scores, grades):
    ranked = scores.gather(1, grades.argsort(stable=True))
    return (ranked.logcumsumexp(1) - ranked).sum(1)


@formula((5, 130), (5, 130))
def earth_mover(x, y):
    return (x.sort(stable=True).values - y.sort(stable=True).values).square().mean(1)


@formula((2, 130, 8), (2, 130, 8), (2, 130, 11), (20,))
def window_attention(q, k, v, bias):
    back = torch.arange(130)[:, None] - torch.arange(130)
    score = (q @ k.mT + bias[back % 20]).where((back >= 0) & (back < 20), -torch.inf)
    return score.softmax(-1) @ v, score.logsumexp(-1)


@formula((130, 20), (300, 20), integers(-1, 9, 130))
def projected_loss(x, w, labels):
    return F.cross_entropy(x @ w.T, labels, ignore_index=-1)


@formula((2, 65, 20), (20, 70), (70, 11), (70,))
def perceptron(x, first, second, bias):
    return (x @ first + bias).relu() @ second


@formula((300, 21), (300,), torch.randperm(300), integers(1, 5, 70).cumsum(0))
def bag_softmax(table, weights, ids, offsets):
    bags = [slice(*ends) for ends in itertools.pairwise(offsets)]
    means = [weights[bag].softmax(0) @ table[ids[bag]] for bag in bags]
    return torch.stack(means), torch.stack([table[ids[bag]].amax(0) for bag in bags])


@formula(scaled(30, 130, 3), (130,))
def gravity(x, mass):
    apart = x - x[:, None]
    cubes = (apart.square().sum(-1) + torch.eye(130)) ** 1.5
    return (apart * (mass / cubes)[..., None]).sum(1)


@formula((2, 70, 16), (2, 130, 16))
def chamfer(x, y):
    apart = squared_distances(x, y)
    return apart.amin(2).mean(1) + apart.amin(1).mean(1)


@formula((130, 37))
def spacing(x):
    return (squared_distances(x, x) + 1e9 * torch.eye(130)).amin(1)


@formula((2, 70, 5), (4, 5, 19))
def upsample(x, w):
    return F.conv_transpose1d(x.mT, w.permute(1, 2, 0), stride=2).mT


@formula((2, 5, 13, 70), scaled(0.2, 7, 5, 3, 5))
def blur(x, filters):
    return F.conv2d(x, filters, padding="same").tanh()


@formula((9, 5, 70), (5,))
def batch_norm(x, gain):
    return F.batch_norm(x, None, None, gain, training=True)


@formula((21, 40), (21, 40, 3))
def composite(density, colour):
    alpha = (density - 3).sigmoid()
    light = F.pad(1 - alpha, (1, 0), value=1).cumprod(1)
    return torch.einsum("bt,btc->bc", light[:, :-1] * alpha, colour), light[:, -1]
