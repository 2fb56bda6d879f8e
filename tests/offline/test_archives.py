"""Archives, packed files and pipes. Each gives the answer of the plain folder."""

import bz2
import gzip
import json
import lzma
import os
import random
import resource
import tarfile
import zipfile

from archives import tar, zip_of, zstd
from gpusim import plain_job, simulate, slow
from harness import DDPTRACE, ROOT, Case, column, ddptrace, named, report, run
from rank_files import RankFile

PACKINGS = {"gz": gzip.compress, "xz": lzma.compress, "bz2": bz2.compress, "zst": zstd}


def contents(folder):
    return {path.name: path.read_bytes() for path in sorted(folder.iterdir())}


class Archives(Case):
    def setUp(self):
        super().setUp()
        simulate(plain_job(delay=slow(2))).write(self.out)
        self.files, self.clean = contents(self.out), report(self.out)

    def put(self, name, data):
        path = self.folder / name
        path.parent.mkdir(exist_ok=True)
        path.write_bytes(data)
        return path

    def warnings_beside_the_clean_answer(self, path):
        result = report(path)
        self.assertEqual(result | {"warnings": []}, self.clean)
        return "\n".join(result["warnings"])

    def test_each_kind_named_and_in_a_folder(self):
        kinds = {"a.zip": zip_of(self.files), "a.tar": tar(self.files)}
        kinds |= {f"A.TAR.{suffix}": pack(kinds["a.tar"]) for suffix, pack in PACKINGS.items()}
        for number, (name, data) in enumerate(kinds.items()):
            self.assertEqual(report(self.put(f"{number}/{name}", data).parent), self.clean)
            self.assertEqual(report(self.put("download", data)), self.clean)

    def test_every_command(self):
        path = self.put("a.zip", zip_of(self.files))
        self.assertEqual(self.merge(path), self.merge(self.out))
        self.assertIn("a.zip/rank3.json", ddptrace("ops", path, "--format=json").stdout)
        ddptrace("compare", path, path)
        self.assertIn("is an input", ddptrace("report", path, "-o", path, status=1).stderr)

    def test_packed_files_alone_and_in_an_archive(self):
        for (name, data), (suffix, pack) in zip(self.files.items(), PACKINGS.items(), strict=True):
            (self.out / name).unlink()
            self.put(f"run/{name}.{suffix}", pack(data))
        self.assertEqual(report(self.out), self.clean)
        self.assertEqual(report(self.put("a.tar", tar(contents(self.out)))), self.clean)

    def test_rank_files(self):
        folder = ROOT / "tests/data/format-1"
        files, clean = contents(folder), report(folder)
        self.assertEqual(report(self.put("a.zip", zip_of(files))), clean)
        for name, data in files.items():
            self.put(f"packed/{name}.zst", zstd(data))
        self.assertEqual(report(self.folder / "packed"), clean)

    def test_litter_and_odd_names_leave_nothing_behind(self):
        names = ["../up/rank0.json", f"{self.folder}/root/rank1.json", "./节点/b", "a b/Ü.JSON"]
        files = dict(zip(names, self.files.values(), strict=True))
        files |= {"__MACOSX/run/._rank0.json": b"\0\5\26\7", "._rank1.json": b"\0\5\26\7"}
        for path in (self.put("in/a.zip", zip_of(files)), self.put("in/a.tar", tar(files))):
            before = sorted(self.folder.rglob("*"))
            result = ddptrace(
                "report", "--format=json", path, cwd=path.parent, env={"TMPDIR": self.folder}
            )
            self.assertEqual(json.loads(result.stdout), self.clean)
            self.assertEqual(sorted(self.folder.rglob("*")), before)

    def test_nesting_has_a_limit(self):
        data = zip_of({"b.tar.gz": gzip.compress(tar({"c.zip": zip_of(self.files)}))})
        self.assertEqual(report(self.put("a.zip", data)), self.clean)
        error = ddptrace("report", self.put("z.tar", tar({"a.zip": data})), status=1).stderr
        self.assertIn("z.tar/a.zip/b.tar.gz/c.zip: skipped: archives are read only 3 deep", error)

    def test_an_archive_beside_what_it_holds(self):
        self.put("run/run.zip", zip_of({f"run/{name}": data for name, data in self.files.items()}))
        self.assertIn(
            "run.zip/run/rank0.json (a copy of", self.warnings_beside_the_clean_answer(self.out)
        )

    def test_data_sets_and_checkpoints_are_not_unpacked(self):
        def no_room():
            resource.setrlimit(resource.RLIMIT_FSIZE, (1 << 20, 1 << 20))

        noise = random.Random(1).randbytes(2 << 20)
        checkpoint = zip_of({"m/data.pkl": b"\x80\2}.", "m/data/0": noise}, zipfile.ZIP_STORED)
        self.put("run/model.pt", checkpoint)
        self.put("run/model.pth.tar", checkpoint)
        self.put("run/images.tar", tar({f"{n}.jpg": b"x" for n in range(1500)} | self.files))
        self.put("run/weights.tar.gz", gzip.compress(tar({"w.bin": noise * 10}), 0))
        result = ddptrace("report", self.out, "--format=json", preexec_fn=no_room)
        self.assertEqual(json.loads(result.stdout) | {"warnings": []}, self.clean)
        self.assertRegex(
            result.stderr, "^.*images.tar: not searched to its end.*\n.*weights.tar.gz: not.*\n$"
        )
        self.assertEqual(report(self.out / "images.tar"), self.clean)

    def test_a_cut_archive_keeps_what_is_whole(self):
        plain = tar(self.files)
        boundary = plain.index(b"rank3.json", len(plain) // 2)
        for name, data, share in (
            ("a.zip", zip_of(self.files), 0.9),
            ("a.tar", plain, 0.9),
            ("b.tar", plain[:boundary], 1),
            ("a.tar.gz", gzip.compress(plain), 0.9),
            ("a.tar.zst", zstd(plain), 0.95),
        ):
            result = report(self.put(name, data[: int(len(data) * share)]))
            self.assert_warns(result, f"{name}: ", "cut short")
            self.assertEqual(column(result, "events")[:3], column(self.clean, "events")[:3])

    def test_a_wrong_checksum_costs_the_verdict(self):
        stored, packed = zip_of(self.files, zipfile.ZIP_STORED), gzip.compress(tar(self.files), 0)
        for name, data in (("a.zip", stored), ("a.tar.gz", packed)):
            at = data.index(b"ampere", data.index(b"rank2.json"))
            result = report(self.put(name, data[:at] + b"A" + data[at + 1 :]))
            self.assert_warns(result, f"{name}: ")
            self.assertEqual((result["verdict"], named(result)), ("inconclusive", []))

    def test_what_cannot_be_read_is_named(self):
        locked = bytearray(zip_of({"rank0.json": self.files["rank0.json"]}))
        locked[6] |= 1
        locked[locked.rindex(b"PK\1\2") + 8] |= 1
        data = self.files["rank0.json"]
        damaged = bytearray(lzma.compress(data))
        damaged[99] ^= 0xFF
        for name, content, reason in (
            ("locked.zip", locked, "encrypted: .*locked.zip/rank0.json"),
            ("page.zip", b"<html>" * 200, "page.zip: this is no tar or zip archive"),
            ("empty.zip", zip_of({}), "empty.zip: no rank file"),
            ("a.json.xz", damaged, "a.json.xz: the xz data is corrupt"),
            ("a.json.bz2", bz2.compress(data)[:-99], "a.json.bz2: the bzip2 data is cut short"),
            ("a.ddpt.xz", lzma.compress(data)[:99], "a.ddpt.xz: the xz data is cut short"),
            ("b.json.xz", lzma.compress(lzma.compress(data)), "b.json.xz: .*more than once"),
        ):
            self.assertRegex(ddptrace("report", self.put(name, content), status=1).stderr, reason)

    def test_bombs_are_refused(self):
        opening, filling = b'{"traceEvents": [', (b"{}," + b" " * 1021) * 8192
        header = tarfile.TarInfo("rank0.json")
        header.size = 4 << 30
        endless = lzma.compress(filling, preset=0) * 512
        inner = gzip.compress(opening + filling)
        for name, data in (
            ("a.json.xz", lzma.compress(opening) + endless),
            ("a.tar.xz", lzma.compress(header.tobuf() + opening) + endless),
            ("b.tar.xz", lzma.compress(tar({f"{n}.json.gz": inner for n in range(999)}), preset=0)),
        ):
            error = ddptrace("report", self.put(name, data), status=1).stderr
            self.assertIn(f"{name}: it inflates over 400-fold", error)

    def test_no_room_is_told(self):
        path = self.put("a.zip", zip_of(self.files))
        error = ddptrace("report", path, env={"TMPDIR": self.folder / "none"}, status=1).stderr
        self.assertIn("a.zip: there is no room to hold it; set TMPDIR", error)

    def test_more_members_than_descriptors(self):
        def few_descriptors():
            resource.setrlimit(resource.RLIMIT_NOFILE, (32, 32))

        for rank in range(100):
            file = RankFile(rank, 100)
            file.train(2)
            file.end(1, signal=0)
            file.write(self.folder / "many")
        path = self.put("a.zip", zip_of(contents(self.folder / "many")))
        result = ddptrace("report", path, "--threads=2", preexec_fn=few_descriptors)
        self.assertEqual(result.stdout, ddptrace("report", self.folder / "many").stdout)

    def test_pipes(self):
        def shell(script):
            words = ("bash", "-c", script, DDPTRACE)
            return run(*words, cwd=self.folder, env={"ASAN_OPTIONS": "exitcode=99"}).stdout

        self.put("a.zip", zip_of(self.files))
        self.put("a.tar.xz", lzma.compress(tar(self.files)))
        os.mkfifo(self.folder / "fifo")
        for script in (
            'cat a.zip | "$0" report --format json -',
            '"$0" report --format json - < a.tar.xz',
            'cat a.tar.xz > fifo & "$0" report --format json fifo',
            '"$0" report --format json run/*[01].json <(gzip < run/*2.json) - < run/*3.json',
        ):
            self.assertEqual(json.loads(shell(script)), self.clean)
        self.assertEqual(shell('cat a.zip | "$0" merge - -o -'), shell('"$0" merge run -o -'))
        self.assertIn("standard input/rank3.json", shell('cat a.zip | "$0" ops - --format json'))
        shell('cat a.zip | "$0" compare - <(cat a.tar.xz)')
        self.assertIn("standard input: the file is empty", ddptrace("report", "-", status=1).stderr)
