"""Each of PyTorch's loss classes against lossd's, over its options and shapes."""

import contextlib
import functools
import itertools
import math

import pytest
import torch
from torch import nn
from torch.fx.experimental.proxy_tensor import make_fx

import lossd
import lossd.torch
from lossd.torch._kernel import Kernel

pytestmark = [
    pytest.mark.usefixtures("default_backend"),
    pytest.mark.filterwarnings("ignore:.*(broadcast|batchmean)"),
]


def real(*shape):
    return 2 * torch.randn(shape, dtype=torch.float64)


def unit(*shape):
    return real(*shape).sigmoid()


def signs(*shape):
    return real(*shape).sign()


def classes(*shape):
    return torch.randint(4, shape)


def free(tensor):
    return tensor.requires_grad_()


def options(**lists):
    return [dict(zip(lists, values, strict=True)) for values in itertools.product(*lists.values())]


def cases():
    """Each class with its options, and then its inputs. The free ones are differentiated by."""
    shapes = [(), (5,), (3, 4), (2, 4, 3)]
    pairs = [(free(real(*own)), free(real(*own))) for own in shapes]
    pairs += [(free(real(3, 4)), real(3, 4)), (free(real(3, 1)), real(4))]
    yield "L1Loss", [{}], pairs
    yield "MSELoss", [{}], pairs
    yield "HuberLoss", options(delta=[1, 0.3]), pairs
    yield "SmoothL1Loss", options(beta=[1, 0, 2.5]), pairs
    counts = [(free(unit(*own)), (6 * unit(*own)).floor()) for own in shapes]
    yield (
        "PoissonNLLLoss",
        options(log_input=[True, False], full=[False, True], eps=[1e-8, 0.1]),
        counts,
    )
    variances = [free(unit(3, 4)), free(unit(3)), free(unit(3, 1)), 0.7]
    normals = [(free(real(3, 4)), free(real(3, 4)), own) for own in variances]
    yield "GaussianNLLLoss", options(full=[False, True], eps=[1e-6, 0.5]), normals

    soft = [(free(unit(*own)), unit(*own)) for own in shapes]
    yield "BCELoss", [{}], soft
    yield "BCEWithLogitsLoss", options(pos_weight=[None, unit()]), soft
    labelled = [(free(unit(2, 3, 4)), unit(2, 3, 4)), (free(unit(5, 3, 4)), unit(5, 3, 4).round())]
    yield "BCELoss", options(weight=[real(4), unit(3, 1)]), labelled
    by_class = [unit(4), 5 * unit(3, 1), unit(3, 4)]
    yield "BCEWithLogitsLoss", options(weight=[None, unit(4)], pos_weight=by_class), labelled
    yield (
        "MultiLabelSoftMarginLoss",
        options(weight=[None, unit(4)]),
        [*labelled, (free(real(4)), unit(4))],
    )
    signed = [(free(real(*own)), signs(*own)) for own in shapes]
    yield "SoftMarginLoss", [{}], signed
    yield "HingeEmbeddingLoss", options(margin=[1, -0.5]), signed

    layouts = [((4,), ()), ((6, 4), (6,)), ((3, 4, 4), (3, 4)), ((2, 4, 3, 2), (2, 3, 2))]
    indexed = [
        (free(real(*scores)), classes(*own) if own else torch.tensor(1)) for scores, own in layouts
    ]
    indexed.append((free(real(3, 5, 4).transpose(1, 2)), classes(3, 5)))
    weights = [None, unit(4)]
    yield "NLLLoss", options(weight=weights, ignore_index=[-100, 2]), indexed
    yield (
        "CrossEntropyLoss",
        options(weight=weights, ignore_index=[-100, 2], label_smoothing=[0, 0.2]),
        indexed,
    )
    spread = [(free(real(*scores)), unit(*scores)) for scores, _ in layouts]
    spread.append((free(real(3, 5, 4).transpose(1, 2)), unit(3, 4, 5)))
    yield "CrossEntropyLoss", options(weight=weights, label_smoothing=[0, 0.2]), spread
    yield "KLDivLoss", options(log_target=[False, True]), [*spread, (free(real()), unit())]
    yield "MultiMarginLoss", options(p=[1, 2], margin=[1, -0.3], weight=weights), indexed[:2]
    lists = torch.tensor([[3, 0, -1, 1], [-1, 2, 2, 2], [1, 1, 2, 1], [0, 1, 2, 3]])
    yield "MultiLabelMarginLoss", [{}], [(free(real(4, 4)), lists), (free(real(4)), lists[0])]

    ranked = [(free(real(*own)), free(real(*own)), signs(*own)) for own in shapes]
    yield "MarginRankingLoss", options(margin=[0, 1, -1]), ranked
    embedded = [(free(real(*own, 3)), free(real(*own, 3)), signs(*own)) for own in [(), (8,)]]
    yield "CosineEmbeddingLoss", options(margin=[0, -0.4]), embedded
    triplets = [tuple(free(real(*own, 9)) for _ in range(3)) for own in [(), (6,), (2, 3)]]
    yield (
        "TripletMarginLoss",
        options(margin=[2], p=[2, 1, 3, 0.7, math.inf], eps=[1e-6, 0.1], swap=[False, True]),
        triplets,
    )

    labels, lengths = torch.tensor([[1, 1, 2], [2, 1, 0], [0, 0, 0]]), [3, 2, 0]
    scores = free(real(7, 3, 4))
    spoken = [
        (scores, labels, torch.tensor([7, 4, 5]), torch.tensor(lengths)),
        (scores, torch.tensor([1, 1, 2, 2, 1]), [4, 7, 1], lengths),
        (free(real(7, 4)), labels[0], torch.tensor(6), torch.tensor(3)),
    ]
    yield "CTCLoss", options(blank=[0, 3]), spoken
    yield "CTCLoss", [{"zero_infinity": True}], [(scores, labels, [3, 7, 7], lengths)]


torch.manual_seed(0)
CASES = list(cases())
# PyTorch has no second derivatives for these. test_losses.py checks them by their definitions.
ONCE = {"CTCLoss", "MultiMarginLoss", "MultiLabelMarginLoss"}


def called(module, inputs):
    if isinstance(module, nn.CTCLoss):
        # PyTorch's gradient is right only through this.
        inputs = (inputs[0].log_softmax(-1), *inputs[1:])
    return module(*inputs)


def pair(name, **settings):
    return [getattr(home, name)(**settings) for home in (lossd.torch, nn)]


def first_order(module, inputs, factor=1.0):
    """As a training loop takes them: with no graph of the gradient."""
    leaves = [own for own in inputs if torch.is_tensor(own) and own.requires_grad]
    value = called(module, inputs)
    outer = factor * torch.arange(1, 1 + value.numel()).reshape(value.shape).to(value)
    return [value, *torch.autograd.grad(value, leaves, outer)]


def converted(value, dtype):
    if not (torch.is_tensor(value) and value.is_floating_point()):
        return value
    return value.detach().to(dtype).requires_grad_(value.requires_grad)


@pytest.fixture
def engine_calls(monkeypatch):
    """The losses that lossd has answered, in turn."""
    calls = []

    def counted(evaluate):
        def method(kernel, *arguments, **keywords):
            reply = evaluate(kernel, *arguments, **keywords)
            calls.append(kernel.loss)
            return reply

        return method

    for name in ["evaluate", "evaluate_stacked"]:
        monkeypatch.setattr(Kernel, name, counted(getattr(Kernel, name)))
    return calls


def derivatives(module, inputs, order):
    leaves = [own for own in inputs if torch.is_tensor(own) and own.requires_grad]
    results = [called(module, inputs)]
    scalar = (results[0] * torch.arange(1, 1 + results[0].numel()).reshape(results[0].shape)).sum()
    for _ in range(order):
        # The term of 0 keeps a linear loss differentiable.
        scalar = scalar + 0 * sum((leaf**3).sum() for leaf in leaves)
        slopes = torch.autograd.grad(scalar, leaves, create_graph=True)
        results += slopes
        scalar = sum(
            (slope * leaf.detach().cos()).sum() for slope, leaf in zip(slopes, leaves, strict=True)
        )
    return results


@pytest.mark.parametrize(("name", "settings", "inputs"), CASES, ids=[case[0] for case in CASES])
def test_values_gradients_and_hessians_are_pytorchs(name, settings, inputs):
    reductions = ["mean", "sum", "none"] + ["batchmean"] * (name == "KLDivLoss")
    for own, arguments, reduction in itertools.product(settings, inputs, reductions):
        ours, theirs = (
            first_order(each, arguments) + derivatives(each, arguments, 1 if name in ONCE else 2)
            for each in pair(name, **own, reduction=reduction)
        )
        torch.testing.assert_close(
            ours, theirs, msg=lambda text, case=(own, reduction, arguments): f"{case}: {text}"
        )


def test_every_class_is_compared_but_those_that_own_weights_or_take_a_function():
    theirs = {name for name in dir(nn) if name.endswith("Loss")}
    others = {
        "AdaptiveLogSoftmaxWithLoss",
        "LinearCrossEntropyLoss",
        "TripletMarginWithDistanceLoss",
    }
    assert theirs - others == {case[0] for case in CASES}


@pytest.mark.parametrize("name", ["l1_loss", "mse_loss", "huber_loss"])
@pytest.mark.parametrize("reduction", ["mean", "sum", "none"])
def test_the_functions_weigh_elements_as_pytorchs_do(name, reduction):
    arguments = {
        "input": real(3, 4),
        "target": real(3, 4),
        "weight": unit(3, 4),
        "reduction": reduction,
    }
    torch.testing.assert_close(
        *(getattr(home.functional, name)(**arguments) for home in (lossd.torch, nn))
    )


@pytest.mark.parametrize("dtype", [torch.float32, torch.float16, torch.bfloat16])
def test_a_network_trains_in_its_own_type(dtype):
    network, images, pixels = (
        nn.Conv2d(1, 4, 1).to(dtype),
        real(2, 1, 5, 5).to(dtype),
        classes(2, 5, 5),
    )
    ours, theirs = (home.CrossEntropyLoss()(network(images), pixels) for home in (lossd.torch, nn))
    assert ours.dtype == dtype
    slopes = [torch.autograd.grad(value, network.weight)[0] for value in (ours, theirs)]
    torch.testing.assert_close(
        [ours, slopes[0]],
        [theirs, slopes[1]],
        rtol=8 * torch.finfo(dtype).eps,
        atol=4 * torch.finfo(dtype).eps,
    )


def test_loss_by_name_takes_a_class_axis_too():
    scores, pixels = free(real(2, 4, 3, 4)), classes(2, 3, 4)
    ours = derivatives(lossd.torch.Loss("cross_entropy", reduction="none"), (scores, pixels), 2)
    torch.testing.assert_close(
        ours, derivatives(nn.CrossEntropyLoss(reduction="none"), (scores, pixels), 2)
    )


def ordinary(dtype=torch.float64):
    """The arguments of one usual call of each class."""
    torch.manual_seed(1)
    shape = 6, 20
    lists = torch.rand(shape).argsort(1).masked_fill(torch.arange(20) > classes(6, 1), -1)
    inputs = {
        "PoissonNLLLoss": (free(real(*shape)), classes(*shape).double()),
        "GaussianNLLLoss": (free(real(*shape)), real(*shape), free(unit(*shape) + 0.1)),
        "BCELoss": (free(0.1 + 0.8 * unit(*shape)), unit(*shape).round()),
        "KLDivLoss": (free(real(*shape).log_softmax(1)), real(*shape).softmax(1)),
        "MultiLabelMarginLoss": (free(real(*shape)), lists),
        "MarginRankingLoss": (free(real(*shape)), free(real(*shape)), signs(*shape)),
        "CosineEmbeddingLoss": (free(real(*shape)), free(real(*shape)), signs(6)),
        "TripletMarginLoss": tuple(free(real(*shape)) for _ in range(3)),
        "CTCLoss": (free(real(6, 2, 20)), 1 + classes(2, 3), [6, 5], [3, 2]),
    }
    for names, target in [
        ("L1Loss MSELoss HuberLoss SmoothL1Loss", real(*shape)),
        ("BCEWithLogitsLoss MultiLabelSoftMarginLoss", unit(*shape).round()),
        ("SoftMarginLoss HingeEmbeddingLoss", signs(*shape)),
        ("CrossEntropyLoss NLLLoss MultiMarginLoss", classes(6)),
    ]:
        inputs |= {name: (free(real(*shape)), target) for name in names.split()}
    return {name: [converted(own, dtype) for own in given] for name, given in inputs.items()}


every_class = pytest.mark.parametrize("name", sorted({case[0] for case in CASES}))


def assert_same_outcome(name, inputs, **settings):
    """The same numbers, NaN included, or the same kind of error."""
    ours, theirs = pair(name, **settings)
    try:
        wanted = first_order(theirs, inputs)
    except (IndexError, RuntimeError, ValueError) as error:
        with pytest.raises(type(error)):
            first_order(ours, inputs)
    else:
        torch.testing.assert_close(first_order(ours, inputs), wanted, equal_nan=True)


@every_class
@pytest.mark.parametrize("dtype", [torch.float32, torch.float16, torch.bfloat16])
def test_lossd_computes_an_ordinary_call_to_the_rounding_of_its_type(name, dtype, engine_calls):
    inputs = ordinary(dtype)[name]
    for reduction in ["mean", "sum", "none"]:
        ours, theirs = pair(name, reduction=reduction)
        engine_calls.clear()
        got = first_order(ours, inputs, 0.5)
        assert len(engine_calls) == 1 if dtype is torch.float32 else engine_calls
        assert got[0].dtype == dtype
        wanted = first_order(theirs, [converted(own, torch.float64) for own in inputs], 0.5)
        # The `log_softmax` before CTC is rounded too.
        rounding = torch.finfo(dtype).eps * (16 if name == "CTCLoss" else 4)
        for own, exact in zip(got, wanted, strict=True):
            atol = rounding * exact.abs().max().item()
            torch.testing.assert_close(own.double(), exact, rtol=0, atol=atol)


@every_class
@pytest.mark.parametrize(
    "types",
    [
        (torch.float16, torch.float32),
        (torch.bfloat16, torch.float32),
        (torch.float32, torch.float64),
    ],
)
def test_mixed_types_give_pytorchs_type(name, types):
    inputs = [ordinary(types[0])[name][0], *ordinary(types[1])[name][1:]]
    ours, theirs = pair(name)
    got = first_order(ours, inputs)
    exact = first_order(theirs, [converted(own, torch.float64) for own in inputs])
    rounding = 16 * torch.finfo(types[0]).eps
    torch.testing.assert_close(got, exact, rtol=rounding, atol=rounding / 100, check_dtype=False)
    # PyTorch refuses some of these.
    with contextlib.suppress(RuntimeError):
        assert got[0].dtype == first_order(theirs, inputs)[0].dtype


@pytest.mark.parametrize("order", ["by rows", "by columns"])
def test_vectors_that_fill_several_blocks_get_their_own_gradients(order, engine_calls):
    first, second, third = (
        free(real(701, 37) if order == "by rows" else real(37, 701).T) for _ in range(3)
    )
    assert_same_outcome("TripletMarginLoss", [first, second, third])
    assert_same_outcome("CosineEmbeddingLoss", [first, second.detach(), signs(701)])
    assert_same_outcome("GaussianNLLLoss", [first, second.detach(), free(0.1 + unit(701, 37))])
    assert len(engine_calls) == 3
    labels = torch.ones(701).index_put([torch.tensor([0, 700])], torch.tensor([-1.0, 0]))
    assert_same_outcome("CosineEmbeddingLoss", [first, second, labels])


def test_a_half_against_a_float_does_not_overflow():
    inputs = torch.zeros(4).half(), torch.full((4,), 300.0)
    assert lossd.torch.MSELoss()(*inputs) == 90_000
    assert lossd.torch.Loss("squared_error")(*inputs) == 90_000
    assert lossd.torch.MSELoss()(inputs[0], inputs[1].half()) == math.inf


@every_class
@pytest.mark.parametrize("value", [math.nan, math.inf])
def test_a_prediction_that_overflowed_gives_what_pytorch_gives(name, value):
    prediction, *others = ordinary()[name]
    assert_same_outcome(name, [free(torch.full_like(prediction, value).detach()), *others])


@every_class
def test_every_float_argument_gets_pytorchs_gradient(name):
    inputs = [
        free(own.detach()) if torch.is_tensor(own) and own.is_floating_point() else own
        for own in ordinary()[name]
    ]
    assert_same_outcome(name, inputs)


@pytest.mark.parametrize("name", ["BCEWithLogitsLoss", "CrossEntropyLoss", "MSELoss", "KLDivLoss"])
def test_a_transform_can_differentiate_by_the_target(name):
    prediction, target, along = real(3, 4), unit(3, 4), real(3, 4)
    ours, theirs = (
        [
            torch.func.jvp(of_target, (target,), (along,)),
            torch.func.grad(lambda y, f=of_target: torch.func.vmap(f)(y).sum())(target[None]),
        ]
        for of_target in (functools.partial(each, prediction) for each in pair(name))
    )
    torch.testing.assert_close(ours, theirs)


def test_a_weight_that_is_learned_gets_its_gradient():
    logits, labels, weight = real(2, 3), unit(2, 3), free(unit(3))
    functions = (home.functional.binary_cross_entropy_with_logits for home in (lossd.torch, nn))
    for function in functions:
        with pytest.raises(RuntimeError, match="not differentiable"):
            function(logits, labels, weight)
    weight = free(unit(2, 3))
    ours, theirs = (
        torch.autograd.grad(home.functional.mse_loss(logits, labels, weight=weight), weight)
        for home in (lossd.torch, nn)
    )
    torch.testing.assert_close(ours, theirs)


@pytest.mark.parametrize("labels", [(0, 1), (-1, 1), (-1, 0), (0.25, 1), (1, 2), (1, 1), (-1, -1)])
@pytest.mark.parametrize(
    "name",
    [
        "BCELoss",
        "BCEWithLogitsLoss",
        "CosineEmbeddingLoss",
        "HingeEmbeddingLoss",
        "KLDivLoss",
        "MarginRankingLoss",
        "MultiLabelSoftMarginLoss",
        "PoissonNLLLoss",
        "SoftMarginLoss",
    ],
)
def test_any_labels_mean_what_they_do_to_pytorch(name, labels):
    *inputs, target = ordinary()[name]
    given = torch.tensor(labels).double().repeat(target.numel() // 2).reshape(target.shape)
    assert_same_outcome(name, [*inputs, given])


@pytest.mark.parametrize("name", ["CrossEntropyLoss", "NLLLoss", "MultiMarginLoss"])
def test_classes_that_pytorch_refuses_are_refused(name):
    scores, target = ordinary()[name]
    for given in [target + 20, target - 5, target.double(), target[:, None], target[1:]]:
        assert_same_outcome(name, [scores, given])


@pytest.mark.parametrize("name", ["BCELoss", "BCEWithLogitsLoss", "MultiLabelSoftMarginLoss"])
@pytest.mark.parametrize("mask", [-1, -100])
def test_a_masked_label_of_weight_0_is_as_in_pytorch(name, mask):
    labels = torch.tensor([[1, 0, mask]]).double()
    assert_same_outcome(name, [free(unit(1, 3)), labels], weight=(labels >= 0).double())


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
@pytest.mark.parametrize(
    ("name", "settings", "inputs"),
    [
        ("L1Loss", {}, [[1, 2], [1, 3]]),
        ("SmoothL1Loss", {"beta": 0}, [[1, 2], [1, 3]]),
        ("HuberLoss", {}, [[1, 2], [1, 3]]),
        ("HingeEmbeddingLoss", {}, [[1, 1, 0], [-1, 1, -1]]),
        ("HingeEmbeddingLoss", {"margin": 0.1}, [[0.1], [-1]]),
        ("MarginRankingLoss", {}, [[1, 2], [1, 2], [1, -1]]),
        ("MarginRankingLoss", {"margin": 1}, [[2, 2], [1, 3], [1, -1]]),
        ("CosineEmbeddingLoss", {}, [[[1, 0], [0, 0]], [[0, 1], [1, 2]], [-1, 1]]),
        ("CosineEmbeddingLoss", {}, [[[1e-7, 0]], [[3e-7, 1e-6]], [1]]),
        ("TripletMarginLoss", {"eps": 0}, [[[0, 0]], [[0, 4]], [[3, 4]]]),
        ("TripletMarginLoss", {"eps": 0, "p": 1}, [[[0, 0]], [[0, 4]], [[1, 4]]]),
        ("TripletMarginLoss", {"swap": True, "margin": 9}, [[[1, 2]], [[1, 2]], [[3, 4]]]),
        ("BCELoss", {}, [[0, 1, 0, 1, 1e-20, 1e-41, 0.5], [0, 1, 1, 0, 1, 1, 1]]),
        ("GaussianNLLLoss", {}, [[1, 2], [0, 0], [0, 1e-9]]),
        ("KLDivLoss", {}, [[-1, -2], [0, 1]]),
    ],
)
def test_ties_and_extremes_have_pytorchs_gradients(name, settings, inputs, dtype):
    first, *others = (torch.tensor(own, dtype=dtype) for own in inputs)
    assert_same_outcome(name, [free(first), *others], **settings)


def test_a_class_exactly_at_the_margin_has_pytorchs_gradient():
    scores = free(torch.tensor([[2.0, 1, 1.5, 0]]))
    assert_same_outcome("MultiMarginLoss", [scores, torch.tensor([0])])
    assert_same_outcome("MultiLabelMarginLoss", [scores, torch.tensor([[0, -1, 0, 0]])])


@every_class
def test_complex_input_loses_no_part(name):
    prediction, *others = ordinary()[name]
    assert_same_outcome(name, [free(prediction.detach() * (1 + 2j)), *others])
    with pytest.raises(lossd.InvalidRequest, match="complex"):
        lossd.torch.Loss("absolute_error")(torch.tensor([3 + 4j]), torch.zeros(1))


def test_ctc_takes_scores_as_they_are_and_gives_their_true_gradient():
    scores, *others = ordinary()["CTCLoss"]
    ours, theirs = pair("CTCLoss")
    torch.testing.assert_close(ours(scores, *others), theirs(scores, *others))
    assert torch.autograd.gradcheck(lambda x: ours(x, *others), scores, fast_mode=True)
    assert torch.autograd.gradgradcheck(lambda x: ours(x, *others), scores, fast_mode=True)
    assert_same_outcome("CTCLoss", [free(real(2, 1, 3)), torch.tensor([[1, 1]]), [2], [2]])


@every_class
def test_a_mean_over_no_samples_is_0(name):
    inputs = ordinary()[name]
    if name != "CTCLoss":
        assert getattr(lossd.torch, name)()(*(own[:0] for own in inputs)) == 0
    if name in ("CrossEntropyLoss", "NLLLoss"):
        value, gradient = first_order(pair(name)[0], [inputs[0], torch.full((6,), -100)])
        assert value == 0 and not gradient.any()


@every_class
def test_a_second_backward_pass_is_right_after_the_first_gradient_was_changed(name):
    inputs = ordinary()[name]
    ours, theirs = pair(name)
    value = called(ours, inputs)
    value.backward(retain_graph=True)
    inputs[0].grad.mul_(7)
    (2 * value).backward()
    torch.testing.assert_close(inputs[0].grad, 9 * first_order(theirs, inputs)[1])
    with pytest.raises(RuntimeError, match="second time"):
        value.backward()


@pytest.mark.parametrize("name", sorted({case[0] for case in CASES} - ONCE))
@pytest.mark.parametrize("strategy", ["reverse-mode", "forward-mode"])
def test_a_vectorised_hessian_is_pytorchs(name, strategy):
    point, *others = (own[:2, :3] if own.ndim == 2 else own[:2] % 3 for own in ordinary()[name])
    ours, theirs = pair(name)
    hessian = functools.partial(torch.autograd.functional.hessian, inputs=point)
    torch.testing.assert_close(
        hessian(lambda x: ours(x, *others), vectorize=True, outer_jacobian_strategy=strategy),
        hessian(lambda x: theirs(x, *others)),
    )


@every_class
def test_vmap_is_one_call(name, engine_calls):
    point, *others = (own.detach() if torch.is_tensor(own) else own for own in ordinary()[name])
    points = torch.stack([point, point.flip(0), point.flip(-1)])
    ours, theirs = pair(name)
    wanted = [first_order(theirs, [free(own.clone()), *others]) for own in points]
    values = torch.func.vmap(lambda x: called(ours, [x, *others]))(points)
    assert len(engine_calls) == 1
    slopes = torch.func.vmap(torch.func.grad(lambda x: called(ours, [x, *others])))(points)
    assert len(engine_calls) == 3
    torch.testing.assert_close([list(own) for own in zip(values, slopes, strict=True)], wanted)


@pytest.mark.parametrize("weight", [None, torch.tensor([1.0, 2, 0, 5]).double()])
def test_each_entry_of_a_vmap_has_its_own_mean(weight):
    scores, pixels = real(2, 3, 2, 4, 5), classes(2, 3, 2, 5)
    ours, theirs = pair("CrossEntropyLoss", weight=weight, ignore_index=1)
    got = torch.func.vmap(torch.func.vmap(torch.func.grad_and_value(ours)))(scores, pixels)
    for place in itertools.product(range(2), range(3)):
        wanted = torch.func.grad_and_value(theirs)(scores[place], pixels[place])
        torch.testing.assert_close((got[0][place], got[1][place]), wanted)


def traced(module, inputs):
    if not hasattr(torch.jit, "trace"):
        pytest.skip("this release of PyTorch has no TorchScript")
    return torch.jit.trace(module, inputs, check_trace=False)


RECORDERS = {
    "trace": traced,
    "export": lambda module, inputs: torch.export.export(module, inputs).module(),
    "make_fx": lambda module, inputs: make_fx(module)(*inputs),
    "compile": lambda module, _: torch.compile(module, backend="eager", fullgraph=True),
}


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("recorder", RECORDERS)
@pytest.mark.parametrize("name", ["MSELoss", "CrossEntropyLoss", "TripletMarginLoss"])
def test_a_recorded_graph_follows_its_input(name, recorder):
    point, *others = (own.detach() for own in ordinary()[name])
    ours, theirs = pair(name)
    graph = RECORDERS[recorder](ours, (point, *others))
    torch.testing.assert_close(graph(2 * point, *others), theirs(2 * point, *others))


@pytest.mark.filterwarnings("ignore")
def test_a_loss_by_name_is_traced_as_a_call_and_is_not_exported():
    loss, inputs = lossd.torch.Loss("huber"), (real(5), real(5))
    for recorder in ["export", "make_fx"]:
        with pytest.raises(lossd.InvalidRequest, match="exported"):
            RECORDERS[recorder](loss, inputs)
    others = real(7), real(7)
    torch.testing.assert_close(traced(loss, inputs)(*others), nn.HuberLoss()(*others))


def trained(criterion, is_mixed):
    """The losses and scales of 30 steps on two moons. One step overflows in half precision."""
    torch.manual_seed(2)
    labels, angles = torch.randint(2, (64,)), math.pi * torch.rand(64)
    points = torch.stack([angles.cos() + labels, angles.sin() * (1 - 2 * labels) + labels / 2], 1)
    network = nn.Sequential(nn.Linear(2, 16), nn.ReLU(), nn.Linear(16, 2))
    optimiser = torch.optim.SGD(network.parameters(), 0.2, momentum=0.9)
    scaler, history = torch.amp.GradScaler("cpu", 2.0**12, enabled=is_mixed), []
    for step in range(30):
        optimiser.zero_grad()
        with torch.autocast("cpu", torch.float16, enabled=is_mixed):
            loss = criterion(network(points * (1e6 if is_mixed and step == 5 else 1)), labels)
        scaler.scale(loss).backward()
        scaler.step(optimiser)
        scaler.update()
        history.append([loss.item(), scaler.get_scale()])
    return torch.tensor(history)


@pytest.mark.parametrize("is_mixed", [False, True])
@pytest.mark.parametrize(
    "ours", [lossd.torch.CrossEntropyLoss(), lossd.torch.Loss("cross_entropy")]
)
def test_a_training_loop_takes_pytorchs_steps_and_skips_an_overflow(ours, is_mixed):
    got, wanted = (trained(each, is_mixed) for each in (ours, nn.CrossEntropyLoss()))
    assert wanted[-1, 0] < wanted[0, 0] / 2 and wanted[5, 0].isnan() == is_mixed
    rounding = 30 * torch.finfo(torch.float16 if is_mixed else torch.float32).eps
    torch.testing.assert_close(got, wanted, rtol=rounding, atol=0, equal_nan=True)


def test_a_scaled_gradient_that_overflows_half_precision_is_infinite():
    prediction = free(torch.tensor([100.0, 1]).half())
    for loss in [lossd.torch.MSELoss(), lossd.torch.Loss("squared_error")]:
        (gradient,) = torch.autograd.grad(1024 * loss(prediction, torch.zeros(2)), prediction)
        assert gradient.tolist() == [math.inf, 1024]
