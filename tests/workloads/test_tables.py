import pickle

import pytest

from harness.core.errors import InputError
from harness.workloads.layers import Layer
from harness.workloads.tables import load_workload

HEADER = "name,batch,height,width,in_channels,out_channels,kernel,stride,pad,groups\n"
ROWS = "first,2,8,9,6,12,3x1,2,1x0,3\nsecond,1,4,4,16,16,1,1,0,1\n"
CLEAN = HEADER + ROWS
FIRST = {"batch": 2, "height": 8, "width": 9, "in_channels": 6, "out_channels": 12, "groups": 3}
LAYERS = [
    Layer("first", **FIRST, kernel=(3, 1), stride=2, pad=(1, 0)),
    Layer("second", height=4, width=4, in_channels=16, out_channels=16, kernel=1),
]


def load(tmp_path, content):
    path = tmp_path / "table.csv"
    path.write_bytes(content.encode() if isinstance(content, str) else content)
    return load_workload(path)


def test_the_suites_are_upstreams():
    resnet, mobilenet = load_workload("resnet18"), load_workload("MobileNet")
    assert [layer.name for layer in resnet] == [f"C{n}" for n in range(2, 12)]
    assert resnet[0].ops == 231_211_008
    assert sum(layer.ops for layer in resnet) == 2_558_976 * 512
    assert [layer.name for layer in mobilenet] == [f"D{n}" for n in range(1, 10)]
    assert {layer.in_channels // layer.groups for layer in mobilenet} == {16}


SAVED = {
    "clean": CLEAN,
    "bom-crlf": "\ufeff" + CLEAN.replace("\n", "\r\n"),
    "utf-16": CLEAN.replace(",", "\t").encode("utf-16"),
    "semicolons": "sep=;\n" + CLEAN.replace(",", ";"),
    "letter-case": HEADER.title().replace("_", " ") + ROWS.replace("x", "X"),
    "blank-rows": "\n" + CLEAN.replace("\n", "\n\n,,,\n"),
    "title": 'Layers by name, width and "depth\n\n' + CLEAN,
    "comments": f"# format = 1\n{HEADER}# old,1,1\n{ROWS}",
    "spaces": CLEAN.replace(",", " , ").replace("3x1", "3 \u00d7 1"),
    "quoted": "\n".join('"' + line.replace(",", '","') + '"' for line in CLEAN.split()),
    "empty-columns": "\n".join(f",{line},," for line in CLEAN.split()),
    "remarks": HEADER.replace("\n", ",Source,note: MACs\n") + ROWS.replace("\n", ",v2 draft,7\n"),
    "floats": CLEAN.replace(",16", ",16.0"),
    "reordered": "\n".join(",".join(line.split(",")[::-1]) for line in CLEAN.split()),
    "defaults-left-empty": CLEAN.replace("second,1", "second,").replace("0,1\n", "0,\n"),
}


@pytest.mark.parametrize("name", SAVED)
def test_files_as_people_save_them(tmp_path, name):
    assert load(tmp_path, SAVED[name]) == LAYERS


def test_a_name_reads_the_same_however_its_accents_and_spaces_are_encoded(tmp_path):
    assert load(tmp_path, CLEAN.replace("first", "e\u0301tage\u00a01"))[0].name == "\u00e9tage 1"


def test_batch_and_groups_are_optional(tmp_path):
    table = "name,height,width,in_channels,out_channels,kernel,stride,pad\nsecond,4,4,16,16,1,1,0"
    assert load(tmp_path, table) == LAYERS[1:]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "the file is empty"),
        (b"\x00\x01\x02", "not a text file"),
        (ROWS, "no header"),
        (HEADER, "no layers, so nothing would be verified"),
        ("format = 2\n" + CLEAN, "format is 2.*\n.*upgrade vta-harness"),
        (CLEAN.replace("groups", "grups"), "line 2: column 'grups' is unknown"),
        (CLEAN.replace("groups", "pad"), "line 1: column pad is given twice"),
        (CLEAN.replace("stride,", ""), "line 1: the header lacks stride"),
        (CLEAN[:-3], "line 3: the row ends before groups"),
        (CLEAN[:-1] + ",7", "line 3: cell 11 holds '7' and has no column"),
        (CLEAN.replace("second", '"second'), "line 3: the row ends before batch"),
        (CLEAN.replace(",8,", ",,"), "line 2: height is empty\n.*1 to 16384"),
        (CLEAN.replace(",8,", ",8.5,"), "line 2: height is '8.5'"),
        (CLEAN.replace(",8,", ",8.000,"), "line 2: height is '8.000'"),
        (CLEAN.replace(",8,", ",8x8,"), "line 2: height is '8x8'"),
        (CLEAN.replace(",8,", f",{'9' * 5000},"), "line 2: height is '999"),
        (CLEAN.replace("3x1", "3x1x1"), "line 2: kernel is '3x1x1'\n.*such as 3x1"),
        (CLEAN.replace("3x1", "11"), "line 2: kernel is 11, larger.*\n.*at most 10x9"),
        (CLEAN.replace("1x0", "-1"), "line 2: pad is -1\n.*0 to 1024"),
        (CLEAN.replace("1x0,3", "1x0,4"), "line 2: groups is 4.*\n.*divides both"),
        (CLEAN.replace("second", "FIRST"), "line 3: name 'FIRST' is already used on line 2"),
        (CLEAN.replace("second", "../x"), "line 3: name is '../x', which holds a path"),
        (CLEAN.replace("second", "a\\b"), "line 3: name is .* holds a path"),
        (CLEAN.replace("second", "NUL"), "line 3: name is 'NUL', which Windows keeps"),
        (CLEAN.replace("second", ""), "line 3: name is ''"),
        (CLEAN.replace("4,4,16", "9000,9000,16"), "line 3: the padded input has .* limit is"),
        (HEADER + "".join(f"n{n},1,1,1,1,1,1,1,0,1\n" for n in range(1001)), "more than 1000"),
        (CLEAN + " " * (1 << 20), "larger than the limit of 1 MiB"),
    ],
    ids=lambda value: repr(value)[:30],
)
def test_a_bad_table_names_the_file_the_field_and_what_is_allowed(tmp_path, content, message):
    with pytest.raises(InputError, match=rf"table\.csv.*{message}") as caught:
        load(tmp_path, content)
    assert caught.value.findings[0].fix


def test_an_unknown_suite_lists_the_known_ones():
    with pytest.raises(InputError, match="suites are mobilenet and resnet18"):
        load_workload("resnet50")


@pytest.mark.parametrize("bad", [{"height": 8.0}, {"batch": True}, {"kernel": (1, 2, 3)}])
def test_a_layer_checks_itself(bad):
    with pytest.raises(InputError, match=f"{next(iter(bad))} is"):
        Layer("bad", **{**FIRST, "kernel": 1, **bad})


def test_a_layer_survives_pickling_and_its_own_fields():
    assert pickle.loads(pickle.dumps(LAYERS[0])) == Layer(**vars(LAYERS[0])) == LAYERS[0]
