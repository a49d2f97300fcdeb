"""Files, and what is wrong with them."""

import contextlib

import numpy as np
import onnx
import pytest
from onnx import TensorProto, helper

import nbgraph as ng
from tests.onnx.models import assert_close, floats, function, loaded, only, proto

SCALING = "(float[300] x) => (float[300] y) { y = Mul(x, w) }"
ONE = "(float[1] x) => (float[1] y)"


def saved(model, path):
    path.write_bytes(model.SerializeToString())
    return path


def external(folder, **entries):
    """A model in this folder whose weight is said to lie elsewhere."""
    model = proto(SCALING)
    tensor = model.graph.initializer.add(name="w", data_type=TensorProto.FLOAT, dims=[300])
    tensor.data_location = TensorProto.EXTERNAL
    for key, value in entries.items():
        tensor.external_data.add(key=key, value=str(value))
    folder.mkdir(exist_ok=True)
    return saved(model, folder / "model.onnx")


def test_external_data_is_read_from_beside_the_model(tmp_path, monkeypatch):
    onnx.save(proto(SCALING, u=floats(400), w=floats(300)), tmp_path / "m.onnx", save_as_external_data=True)
    assert (tmp_path / "m.onnx").stat().st_size < 1000
    monkeypatch.chdir(tmp_path)
    for path in (tmp_path / "m.onnx", "m.onnx"):
        assert_close(only(ng.onnx.load(path)(x=floats(300))), floats(300) ** 2)
    with pytest.raises(ng.FormatError, match="a ModelProto has no folder"):
        ng.onnx.load(onnx.load("m.onnx", load_external_data=False))


def test_a_model_and_its_data_may_be_links_into_one_folder(tmp_path):
    path = external(tmp_path / "snapshot", location="weights")
    floats(300).tofile(path.parent / "weights")
    (tmp_path / "blobs").mkdir()
    for number, file in enumerate(list(path.parent.iterdir())):
        file.symlink_to(file.rename(tmp_path / "blobs" / str(number)))
    assert_close(only(ng.onnx.load(path)(x=floats(300))), floats(300) ** 2)


@pytest.mark.parametrize("location", ["{}/secret", "../secret", "..\\secret", "link", "door/secret", "a\0"])
def test_external_data_outside_the_models_folder_is_refused(location, tmp_path):
    floats(300).tofile(tmp_path / "secret")
    path = external(tmp_path / "model", location=location.format(tmp_path))
    (path.parent / "link").symlink_to(tmp_path / "secret")
    (path.parent / "door").symlink_to(tmp_path)
    with pytest.raises(ng.FormatError, match="outside the model's folder"):
        ng.onnx.load(path)


@pytest.mark.parametrize(
    ("entries", "words"),
    [
        ({"location": "other"}, "has no such file"),
        ({"location": "."}, "has no such file"),
        ({"offset": 4}, "is truncated: it has 1,200 bytes, and the tensor 'w' ends at byte 1,204"),
        ({"offset": -4}, "at offset '-4'"),
        ({"length": 10**15}, "needs 1,200 bytes"),
    ],
)
def test_external_data_is_checked_against_its_file(entries, words, tmp_path):
    floats(300).tofile(tmp_path / "data")
    with pytest.raises(ng.FormatError, match=words):
        ng.onnx.load(external(tmp_path, **{"location": "data", **entries}))


@pytest.mark.parametrize("dims", [[299], [10**6, 10**6], [2**40, 2**40], [-300, -1], [0, 2**62]])
@pytest.mark.parametrize("raw", [True, False])
def test_a_declared_size_is_checked_against_the_data(dims, raw):
    model = proto(SCALING)
    model.graph.initializer.append(helper.make_tensor("w", TensorProto.FLOAT, [300], floats(300), raw))
    model.graph.initializer[0].dims[:] = dims
    with pytest.raises(ng.FormatError, match="corrupt: the tensor 'w'"):
        ng.onnx.load(model)


def test_loading_does_not_write_out_a_huge_repeated_number():
    text = "(float[1] x) => (float y) { a = ConstantOfShape(shape) b = Exp(a) c = Add(b, x) y = ReduceSum(c) }"
    operations = loaded(text, shape=[2**15, 2**15])._function.network.graph.operations
    assert [each.operator for each in operations] == ["Exp", "Add", "ReduceSum"]


@pytest.mark.parametrize("dtype", ["?", "i1", "u2", "i4", "u4", "i8", "u8", "f4", "f8"])
def test_a_tensor_may_list_its_elements(dtype):
    array = np.array([0, 1, -1]).astype(dtype)
    code = helper.np_dtype_to_tensor_dtype(array.dtype)
    output, tensor = helper.make_tensor_value_info("w", code, [3]), helper.make_tensor("w", code, [3], array)
    result = only(ng.onnx.load(helper.make_model(helper.make_graph([], "listed", [], [output], [tensor])))())
    assert (result.dtype, result.tolist()) == (array.dtype, array.tolist())


def test_a_file_that_ends_early_says_so(tmp_path):
    model = proto(SCALING, w=floats(1))
    del model.opset_import[1:]
    whole = model.SerializeToString()
    for length in range(len(whole)):
        (tmp_path / "cut.onnx").write_bytes(whole[:length])
        with pytest.raises(ng.FormatError, match="truncated"):
            ng.onnx.load(tmp_path / "cut.onnx")


def test_a_damaged_byte_gives_a_model_or_one_of_our_errors(tmp_path):
    text = """(float[1, 1, 3] x, bool p) => (float[1, 1, 3] y) {
        a = Conv<auto_pad = "SAME_UPPER", strides = [1]>(x, w)  b = BatchNormalization<epsilon = 0.1>(a, v, v, v, v)
        c = RMSNormalization<axis = 1>(b, v)  k = Constant<value = float {2}>()
        y = If(p) <then_branch = t () => (float[] r) { r = local.F(c) },
                   else_branch = e () => (float[] s) { s = Mul(c, k) }>
    }"""
    whole = proto(text + function("F(x) => (y) { y = Neg(x) }"), 23, w=floats(1, 1, 2), v=np.ones(1, "f4"))
    whole, refused = whole.SerializeToString(), 0
    for at in range(len(whole)):
        for flip in (1, 0x80):
            (tmp_path / "m.onnx").write_bytes(whole[:at] + bytes([whole[at] ^ flip]) + whole[at + 1 :])
            refused += 1
            with contextlib.suppress(ng.Error):
                ng.onnx.load(tmp_path / "m.onnx")
                refused -= 1
    assert len(whole) < refused < 2 * len(whole)


def test_another_kind_of_file_says_so(tmp_path):
    np.save(tmp_path / "x.npy", floats(9))
    with pytest.raises(ng.FormatError, match="is no ONNX model"):
        ng.onnx.load(tmp_path / "x.npy")
    with pytest.raises(ng.ArgumentError, match="a path or a ModelProto, not a bytes"):
        ng.onnx.load(b"model")


def test_a_newer_or_too_old_model_says_so():
    with pytest.raises(ng.FormatError, match=r"opset 99 of ai\.onnx, which is newer"):
        loaded(SCALING, 99, w=floats(300))
    with pytest.raises(ng.UnsupportedError, match="opset 8, and the oldest that is supported is 9"):
        loaded(SCALING, 8, w=floats(300))
    model = proto(SCALING, w=floats(300))
    model.ir_version = 99
    with pytest.raises(ng.FormatError, match="version 99 of ONNX's format, which is newer"):
        ng.onnx.load(model)


def doubling(depth):
    calls = (f"F{n}(x) => (y) {{ a = local.F{n + 1}(x) y = local.F{n + 1}(a) }}" for n in range(depth))
    return "".join(map(function, [*calls, f"F{depth}(x) => (y) {{ y = Neg(x) }}"]))


def chain(depth):
    return "".join(function(f"F{n}(x) => (y) {{ y = local.F{n + 1}(x) }}") for n in range(depth))


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("{ a = Add(x, y) y = Neg(a) }", "graph is cyclic: Add 'a' -> Neg 'y' -> Add 'a'"),
        ("{ y = Add(x, y) }", "graph is cyclic"),
        ("{ y = If(x) <then_branch = t () => (float[1] r) { r = Neg(y) }> }", "graph is cyclic"),
        ("{ y = local.F(x) }" + function("F(x) => (y) { y = local.F(x) }"), "functions are cyclic: 'F' -> 'F'"),
        ("{ y = local.F0(x) }" + doubling(60), "expand to more than 1,000,000 nodes"),
        ("{ y = local.F0(x) }" + chain(2000), "nested too deeply"),
        ("{ y = Add(x, z) }", "corrupt: nothing gives a value to 'z'"),
        ("{ z = Neg(x) }", "corrupt: nothing gives a value to 'y'"),
        ("{ y = Neg(x) y = Abs(x) }", "corrupt: 'y' is given a value twice"),
        ("{ y = Neg(x, x) }", "corrupt: Neg cannot have these 2 inputs"),
        ("{ y = Concat(x, x) }", "corrupt: Concat .* 'axis'"),
        ("{ y = RotaryEmbedding(x) }", "corrupt: .*RotaryEmbedding"),
        ("{ y = other.Neg(x) }", "corrupt: it imports no opset of other"),
    ],
    ids=lambda text: text[:40],
)
def test_a_graph_that_makes_no_sense_says_why(text, words):
    with pytest.raises(ng.FormatError, match=words):
        loaded(ONE + text, 23)


def test_types_that_do_not_agree_are_not_promoted():
    with pytest.raises(ng.DTypeError, match="have float32 and float64"):
        loaded(ONE + "{ y = Add(x, w) }", w=np.ones(1))(x=floats(1))
    with pytest.raises(ng.FormatError, match=r"the output 'y': float32\[1\] is computed as bool"):
        loaded(ONE + "{ y = IsNaN(x) }")(x=floats(1))


def test_all_that_is_unsupported_is_listed_at_once():
    text = """(float[1] x, string[1] s, seq(float[1]) q, bool p) => (float[1] y) {
        a = Bernoulli(x)  b = Cast<to = 10>(a)  c = local.Mystery(b)  d = local.F(c)
        e = Pad<mode = "mirror">(d, x)  f = Relu<leak = 1>(e)
        y = If(p) <then_branch = t () => (float[1] r) { r = RandomNormalLike(f) },
                   else_branch = e () => (float[1] f) {}>
    }"""
    with pytest.raises(ng.UnsupportedError) as refusal:
        loaded(text + function("F(x) => (y) { y = Multinomial(x) }"))
    assert (
        "the operators Bernoulli, Multinomial, RandomNormalLike, local.Mystery; "
        "the attributes Pad.mode='mirror', Relu.leak; the types float16, sequence, string."
    ) in str(refusal.value)
