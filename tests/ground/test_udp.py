import json
import secrets
import socket
import subprocess

import cv2
import numpy as np
import pytest

from satbrief.detect.bundle import Bundle, find_bundle
from satbrief.downlink.commands import build_command, compress_command
from satbrief.downlink.frames import FRAME_BYTES, Deframer
from satbrief.downlink.uplink import seal
from satbrief.lab.packaging import revised
from satbrief.proto import link_pb2 as wire
from tests.daemon import rig
from tests.running import SATBRIEF, running_daemon, satbrief, until

KEY = secrets.token_bytes(32)


def bound():
    radio = socket.socket(socket.AF_INET, socket.SOCK_DGRAM)
    radio.bind(("127.0.0.1", 0))
    radio.settimeout(30)
    return radio


def free_port():
    with bound() as radio:
        return radio.getsockname()[1]


def udp_settings(folder, down, up, **link):
    (folder / "link.key").write_text(KEY.hex())
    ends = {"kind": "udp", "send_to": f"127.0.0.1:{down}", "listen": f"127.0.0.1:{up}", "key_file": "link.key"}
    return rig.settings(link={key: value for key, value in (ends | {"always_in_view": True} | link).items() if value})


def test_two_processes_complete_a_scrub_a_tile_request_and_a_model_update_with_rollback(tmp_path):
    down, up, archive = free_port(), free_port(), ["--archive", tmp_path / "ground"]
    revised(Bundle.load(find_bundle("ships")), version="next").save(tmp_path / "next")
    settings = udp_settings(tmp_path, down, up, rate_bps=1_000_000, resend_after_s=1)
    listen = [*SATBRIEF, "ground", "listen", *archive, "--listen", f"127.0.0.1:{down}", "--uplink", f"127.0.0.1:{up}"]
    listen += ["--key-file", tmp_path / "link.key", "--uplink-bps", "1000000", "--record", tmp_path / "heard.bin"]

    def answered():
        orders = json.loads(satbrief("ground", "commands", *archive, "--json").stdout)
        return orders[-1]["state"] != "queued" and orders

    with running_daemon(tmp_path, settings) as daemon, subprocess.Popen(listen) as station:
        try:
            rig.put(daemon.inbox, "tile.png", rig.drawn(suffix=".png"))
            until(lambda: daemon.status()["outbox"]["briefs_delivered"])
            before = daemon.status()["models"]
            for command in (
                ["scrub"],
                ["request-tile", 1, "--region", "100,50,200,120", "--lossless"],
                ["upload-model", tmp_path / "next"],
                ["activate-model", "ships@next"],
                ["status"],
                ["rollback-model"],
            ):
                satbrief("ground", "send", *archive, *command)
            orders = until(answered)
            until(lambda: not daemon.status()["outbox"]["pictures"])
            assert daemon.status()["models"] == before
        finally:
            station.terminate()
    assert [order["state"] for order in orders] == ["done"] * 6
    assert orders[0]["answer"]["checked"]["tensors"] > 100
    assert any("ships@next" in name for name in orders[4]["answer"]["models"])
    satbrief("ground", "decode", tmp_path / "heard.bin", "--archive", tmp_path / "again")
    [picture] = (tmp_path / "again" / "pictures").glob("*requested*")
    assert np.array_equal(cv2.imread(str(picture))[..., ::-1], rig.drawn_pixels()[50:170, 100:300])


def order(key, store, counter, number, name, **arguments):
    part = wire.CommandPart(command=number, count=1, data=compress_command(build_command(name, arguments)))
    return seal(key, store, counter, wire.Uplink(command=part))


def store_heard_on(radio):
    (deframer := Deframer()).packets(frame := radio.recv(2000))
    assert len(frame) == FRAME_BYTES
    return deframer.store


def refused(daemon, count):
    return until(lambda: f'satbrief_uplink_datagrams_total{{result="refused"}} {count}.0' in daemon.metrics())


def test_forged_replayed_and_truncated_commands_change_nothing_even_after_a_restart(tmp_path):
    with bound() as radio:
        up = ("127.0.0.1", free_port())
        settings = udp_settings(tmp_path, radio.getsockname()[1], up[1])
        with running_daemon(tmp_path, settings) as daemon:
            store = store_heard_on(radio)
            radio.sendto(recorded := order(KEY, store, 10, 1, "threshold", confidence=0.3), up)
            until(lambda: daemon.status()["threshold"] == 0.3)
            daemon.ask("threshold", confidence=0.6)
            daemon.process.kill()
        with running_daemon(tmp_path, settings) as daemon:
            fresh, stale = order(KEY, store, 11, 2, "pause"), order(KEY, store, 9, 3, "pause")
            for datagram in (recorded, stale, fresh[:-1], fresh[:20], order(bytes(32), store, 12, 4, "pause"), b"\0"):
                radio.sendto(datagram, up)
            assert refused(daemon, 6)
            assert (daemon.status()["threshold"], daemon.status()["mode"]) == (0.6, "running")

            radio.sendto(order(KEY, store, 20, 1, "threshold", confidence=0.3), up)  # A retry of one that has run.
            radio.sendto(order(KEY, store, 21, 5, "pause"), up)
            until(lambda: daemon.status()["mode"] == "paused")
            assert daemon.status()["threshold"] == 0.6


@pytest.mark.parametrize("key", [b"", bytes(32)], ids=["empty", "zeros"])
def test_without_a_key_the_uplink_is_refused(tmp_path, key):
    with bound() as radio:
        up = ("127.0.0.1", free_port())
        with running_daemon(tmp_path, udp_settings(tmp_path, radio.getsockname()[1], up[1], key_file=None)) as daemon:
            radio.sendto(order(key, store_heard_on(radio), 1, 1, "pause"), up)
            assert refused(daemon, 1)
            assert daemon.status()["mode"] == "running"
