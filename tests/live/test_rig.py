import contextlib
import gc
import socket
import struct
import threading
from dataclasses import replace

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from live import toy

from gpupath import Error, pipeline
from gpupath.live.drivers.simulated import SimulatedRig
from gpupath.live.drivers.visa import Visa
from gpupath.live.rig import read_rig


def edited(tmp_path, old, new):
    rig = toy.rig(tmp_path, scan={"planes": 5}, simulation={"faults": [{"kind": "late", "specimen": 9}]})
    assert old in rig.read_text()
    rig.write_text(rig.read_text().replace(old, new, 1))
    return rig


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("[scan]", "[scann]", "Did you mean 'scan'"),
        ("planes", "plains", r"\[scan\]: .*Did you mean 'planes'"),
        ("byte_order", "byteorder", r"\[instruments.camera\]: .*Did you mean 'byte_order'"),
        ("faults", "fault", r"\[simulation\]: .*Did you mean 'faults'"),
        ("specimen =", "speciman =", "Did you mean 'specimen'"),
        ("{z_um}", "{z_mu}", "no control 'z_mu'. Did you mean 'z_um'"),
        ("\nz_um =", "\nzum =", "no control 'zum'. Did you mean 'z_um'"),
        ('frame = "FETC?"', 'driver = "micromanger"', "Did you mean 'micromanager'"),
        ('byte_order = "big"', "", "needs its `byte_order`"),
        ("[instruments.stage.limits]\nz_um = [0, 100]", "", "state how far it may go"),
        ('off = "OUTP OFF"', "", "both `on` and `off`"),
        ('frame = "FETC?"', "", "exactly one instrument must give frames"),
        ('set = "CONF:Z_UM {z_um}"\n\n[instruments.stage.limits]\nz_um = [0, 100]', "", "no instrument takes z_um"),
        ('set = "CONF:Z_UM {z_um}"', "", "Nothing sends it z_um. Give it a command such as set ="),
        ('resource = "simulated"', 'resource = "TCPIP::127.0.0.1::1::SOKET"', "nor a VISA resource name, such as"),
        ("{z_um}", "{z_um.__class__}", "must name its controls"),
        ("{z_um}", "{z_um:999999999}", "must name its controls"),
        ("[6, 10]", "[100000, 100000]", "at most 1,073,741,824 bytes"),
        ("[6, 10]", "[60]", "needs 2-D frames"),
        ("[simulation]", "[folder]\npath = '.'\n[simulation]", "exactly one of the tables"),
        ("[simulation]", "[facts]\n[simulation]", "`facts` has no meaning beside `instruments`"),
    ],
)
def test_a_mistake_is_named(session, tmp_path, old, new, message):
    with pytest.raises(Error, match=message):
        session(edited(tmp_path, old, new))


def test_a_move_outside_the_limits_is_refused_before_any_move(session, tmp_path, monkeypatch):
    commands, obey = [], SimulatedRig.obey
    monkeypatch.setattr(
        SimulatedRig, "obey", lambda self, text, *rest: (commands.append(text), obey(self, text, *rest))
    )
    with pytest.raises(Error, match=r"needs z_um = 4, outside its limits of 0 to 3\.5"):
        session(edited(tmp_path, "[0, 100]", "[0, 3.5]"))
    assert commands == ["*IDN?"]


def test_an_instrument_that_is_not_there_is_named(session):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        resource = f"TCPIP::127.0.0.1::{closed.getsockname()[1]}::SOCKET"
        with pytest.raises(Error, match=r"stage \(TCPIP.*cannot be opened \(Connection refused\)"):
            session(stage={"resource": resource})


@pytest.mark.filterwarnings("ignore::ResourceWarning", "ignore::pytest.PytestUnraisableExceptionWarning")
def test_hislip_prints_nothing(capsys):
    with socket.create_server(("127.0.0.1", 0)) as listener:

        def prefer_overlap():  # and then hang up
            with listener.accept()[0] as client:
                client.recv(100)
                client.sendall(struct.pack("!2sBBHHQ", b"HS", 1, 1, 0x100, 1, 0))
                listener.accept()[0].close()

        (server := threading.Thread(target=prefer_overlap)).start()
        visa = Visa.parse({"resource": f"TCPIP::127.0.0.1::hislip0,{listener.getsockname()[1]}::INSTR", "timeout_s": 1})
        with pytest.raises(Error, match="cannot be opened"):
            visa.open("it", None)
        server.join()
    gc.collect()  # pyvisa-py leaves its sockets open
    assert capsys.readouterr().out == ""


def test_a_rig_as_windows_and_people_save_it_is_the_same_rig(tmp_path):
    rig = toy.rig(tmp_path)
    clean = read_rig(rig, toy).source
    text = rig.read_text().replace("byte_order", "  Byte-Order").replace("[instruments.", "[Instruments.")
    rig.write_bytes(text.replace("\n", " \r\n").encode("utf-8-sig"))
    assert replace(read_rig(rig, toy).source, scene=clean.scene) == clean


@pytest.mark.parametrize("name", ["a;OUTP ON", "a\nOUTP ON", "a b", '"', ""])
def test_text_never_becomes_a_command(name):
    wheel = Visa.parse({"resource": "simulated", "set": "W {channel}"})
    with pytest.raises(Error, match="cannot be part of a command"):
        wheel.check("channel", name)


VALUES = ["-1", "0", "1e400", "nan", "9" * 30, "true", "''", "'{'", "[]", "[[]]", "[1, 'a']", "{}", "{a = {}}", "[{}]"]
KEYS = sorted({*Visa.model_fields, "driver", "faults", "buffers", "channels", "planes", "corner_um", "path", "scan"})
TABLES = ["scan", "instruments", "instruments.x", "simulation", "folder", "facts", "replay", "[scan]"]
lines = st.one_of(
    st.builds("{} = {}".format, st.sampled_from(KEYS), st.sampled_from(VALUES)).map(str.encode),
    st.sampled_from(TABLES).map(lambda name: f"[{name}]".encode()),
    st.binary(max_size=10),
)


@settings(max_examples=300, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(
    st.sampled_from(["toy", "toy", "toy", "volume", "slide", "spectra"]),
    st.lists(st.tuples(st.integers(0, 40), lines), max_size=3),
)
def test_any_file_is_a_rig_or_an_error(tmp_path, name, edits):
    clean = tmp_path / "rig.toml"
    text = (clean if clean.exists() else toy.rig(tmp_path)).read_bytes().split(b"\n")
    for index, line in edits:
        text[index : index + index % 2] = [line]
    (tmp_path / "fuzzed.toml").write_bytes(b"\n".join(text))
    with contextlib.suppress(Error):  # it is only read: nothing is opened
        assert read_rig(tmp_path / "fuzzed.toml", pipeline.get(name)).buffers >= 2
