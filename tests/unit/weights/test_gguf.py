"""GGUF as a checkpoint: its header, its sets, and the sources that name one."""

import hashlib
import io
import random
import struct

import gguf as package
import ggufs
import pytest
from stand_ins import refused
from unit.checkpoint.test_hub import server  # noqa: F401

from sublet.checkpoint import contents
from sublet.plan import headers
from sublet.trial import Model
from sublet_node.weights import gguf
from sublet_node.weights.safetensors import Damaged


def manifest(source, **more):
    return contents.manifest(Model(source=str(source), **more), None, lambda _: None)


def names(source, **more):
    return [each["name"] for each in manifest(source, **more)["files"]]


def test_it_reads_what_the_formats_own_reader_does(tmp_path):
    [file] = ggufs.write(tmp_path / "tiny.gguf")
    header = gguf.read_whole(io.BytesIO(file.read_bytes()), file.stat().st_size)
    theirs = {
        each.name: (each.tensor_type.name, each.shape.tolist(), each.n_bytes)
        for each in package.GGUFReader(file).tensors
    }
    assert {name: tuple(each.values()) for name, each in header.tensors.items()} == theirs
    assert (header.metadata["granitemoe.block_count"], header.metadata["tokenizer.ggml.tokens.count"]) == (4, 2000)
    known = {int(kind): (kind.name, *sizes) for kind, sizes in package.GGML_QUANT_SIZES.items()}
    assert gguf.TYPES.items() <= known.items()


def test_a_file_is_taken_alone_and_a_set_whole_from_a_folder_with_other_things(tmp_path):
    first, *_ = parts = ggufs.write(tmp_path / "big.gguf", parts=3)
    [odd] = ggufs.write(tmp_path / "small [v2].gguf")
    (tmp_path / "other.gguf").write_text("not one")
    (tmp_path / "sub").mkdir()
    (tmp_path / "sub/loop").symlink_to(tmp_path)
    assert names(first) == [each.name for each in parts]
    assert names(odd) == [odd.name]
    assert manifest(first)["folder"].startswith("big-") and len(headers.read(Model(source=str(first)))["tensors"]) == 22
    with refused("checkpoint-source", "absent.gguf is not there"):
        manifest(tmp_path / "absent.gguf")
    with refused("bad-trial", "holds 3 GGUF models", "model.exclude"):
        headers.read(Model(source=str(tmp_path)))


def test_a_link_in_the_hubs_cache_keeps_its_name_and_is_held_to_its_blobs_hash(tmp_path):
    [blob] = ggufs.write(tmp_path / "blobs/draft.gguf")
    blob = blob.rename(blob.with_name(hashlib.sha256(blob.read_bytes()).hexdigest()))
    (link := tmp_path / "model.gguf").symlink_to(blob)
    assert names(link) == ["model.gguf"]
    blob.write_bytes(blob.read_bytes()[:-1] + b"x")
    with refused("checkpoint-damaged", "model.gguf is altered"):
        manifest(link)


def swapped(parts, _):
    parts[1].write_bytes(parts[2].read_bytes())


def foreign(parts, tmp_path):
    parts[1].write_bytes(ggufs.write(tmp_path / "other/tiny.gguf", parts=3, layers=6)[1].read_bytes())


@pytest.mark.parametrize(
    ("harm", "said"),
    [
        (lambda parts, _: parts[1].unlink(), "is missing from a series of 3"),
        (lambda parts, _: parts[1].write_bytes(parts[1].read_bytes()[:-1]), "is cut short"),
        (lambda parts, _: parts[1].write_bytes(parts[1].read_bytes()[:60]), "ends within its header"),
        (lambda parts, _: parts[1].write_bytes(parts[1].read_bytes() + bytes(64)), "is too long"),
        (lambda parts, _: parts[1].write_bytes(bytes(999)), "is not a GGUF file"),
        (lambda parts, _: parts[1].write_text("version https://git-lfs.github.com/spec/v1"), "Git LFS pointer"),
        (swapped, "is part 3 of 3 by its header"),
        (foreign, "belongs to another set"),
    ],
)
def test_a_damaged_part_is_named_before_anything_is_hashed(tmp_path, harm, said):
    harm(parts := ggufs.write(tmp_path / "tiny.gguf", parts=3), tmp_path)
    with refused("checkpoint-damaged", "tiny-00002-of-00003.gguf", said):
        contents.manifest(Model(source=str(parts[0])), None, pytest.fail)


def test_a_part_that_was_renamed_to_look_whole(tmp_path):
    whole = ggufs.write(tmp_path / "tiny.gguf", parts=2)[0].rename(tmp_path / "whole.gguf")
    with refused("checkpoint-damaged", "whole.gguf is part 1 of 2"):
        manifest(whole)


KEY = struct.pack("<QQQ", 0, 1, 1) + b"k"


@pytest.mark.parametrize(
    "rest",
    [
        struct.pack("<QQ", 1 << 60, 0),
        struct.pack("<QQ", 0, 1 << 40),
        struct.pack("<QQQ", 0, 1, 1 << 39),
        KEY + struct.pack("<IIQ", 9, 8, 1 << 33),
        struct.pack("<QQQ", 1, 0, 1) + b"t" + struct.pack("<I", 1 << 31),
    ],
    ids=["tensors", "keys", "a string", "an array", "dimensions"],
)
def test_an_absurd_header_is_refused_without_reading_on(rest):
    stream = io.BytesIO(b"GGUF\3\0\0\0" + rest + bytes(4096))
    with pytest.raises(Damaged, match="absurd header"):
        gguf.read(stream, 1 << 40)
    assert stream.tell() < 64


def test_any_change_to_a_header_is_read_or_refused_as_damage(tmp_path):
    [file] = ggufs.write(tmp_path / "tiny.gguf")
    whole, chance, refusals = file.read_bytes(), random.Random(1), 0
    end = package.GGUFReader(file).data_offset
    for _ in range(300):
        changed = bytearray(whole)
        changed[chance.choice([*range(400), *range(end - 1400, end)])] = chance.randrange(256)
        try:
            gguf.read_whole(io.BytesIO(changed), len(changed))
        except Damaged:
            refusals += 1
    assert 100 < refusals < 300


def test_one_quantization_of_a_repository_is_listed_and_planned_without_its_weights(server, tmp_path):  # noqa: F811
    made = tmp_path / "made"
    files = [*ggufs.write(made / "Q4_K_M/t-Q4_K_M.gguf", parts=2), *ggufs.write(made / "t-Q8_0.gguf")]
    files += [*ggufs.write(made / "mmproj-Q8_0.gguf"), *ggufs.write(made / "t-IQ4_K_M.gguf")]
    server.files = {str(each.relative_to(made)): each.read_bytes() for each in files}
    assert names("org/tiny:q4_k_m") == [f"Q4_K_M/t-Q4_K_M-0000{n}-of-00002.gguf" for n in (1, 2)]
    assert server.sent < sum(each.stat().st_size for each in files[:2]) / 5
    assert (names("org/tiny:Q8_0"), manifest("org/tiny:Q8_0")["source"]) == (["t-Q8_0.gguf"], "org/tiny")
    assert names("org/tiny:Q8_0", include=["mmproj*"]) == ["mmproj-Q8_0.gguf", "t-Q8_0.gguf"]
    assert len(headers.read(Model(source="org/tiny:Q4_K_M"))["tensors"]) == 22
    with refused("bad-trial", "org/tiny has no Q5_0; it has ", "t-Q8_0.gguf"):
        headers.read(Model(source="org/tiny:Q5_0"))


@pytest.mark.parametrize(
    ("source", "folder", "name"),
    [
        ("node-a:/data/m-00001-of-00002.gguf", "/data", "m"),
        ("node-a:/m.gguf", "/", "m"),
        ("/m.gguf", "/", "m"),
        ("org/repo:Q4_0", "org/repo", "org/repo:Q4_0"),
    ],
)
def test_a_source_reads_the_same_after_it_has_been_written_out(source, folder, name):
    model = Model(source=source)
    assert (model.folder, model.name) == (folder, name)
    assert Model.model_validate(model.model_dump()) == model
