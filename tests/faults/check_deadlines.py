"""Servers that take a request and never answer. It spends minutes in waiting, so `make test-kill` runs it."""

import json
import socket

from support import Pipe


def test_once_gives_up_on_every_kind_of_silent_server(tmp_path):
    with socket.create_server(("127.0.0.1", 0), backlog=256) as silent:
        port = silent.getsockname()[1]
        url = f"http://127.0.0.1:{port}"
        login = {"type": "authorized_user", "client_id": "a", "client_secret": "b", "refresh_token": "c"}
        (tmp_path / "login.json").write_text(json.dumps(login | {"token_uri": url}))
        keys = {"AWS_ACCESS_KEY_ID": "a", "AWS_SECRET_ACCESS_KEY": "b"}
        open_to_all = {"endpoint": url, "anonymous": True}
        cases = [
            ({"path": "s3://lake/t", "storage": open_to_all}, {}, 3),
            ({"path": "s3://lake/t", "storage": {"endpoint": url, "role_arn": "arn:aws:iam::1:role/r"}}, keys, 3),
            ({"path": "gs://lake/t", "storage": open_to_all}, {}, 3),
            ({"path": "az://lake/t", "storage": open_to_all | {"account": "contoso"}}, {}, 3),
            ({"table": "a.b", "catalog": {"uri": url}}, {}, 3),
            ({"table": "a.b", "catalog": {"uri": url, "credential": "id:secret"}}, {}, 3),
            ({"table": "a.b", "catalog": {"uri": f"postgresql://me@127.0.0.1:{port}/db", "timeout": "10s"}}, {}, 3),
            # Credentials that have never given a token count as wrong.
            (
                {"path": "gs://lake/t", "storage": {"endpoint": url}},
                {"GOOGLE_APPLICATION_CREDENTIALS": str(tmp_path / "login.json")},
                2,
            ),
        ]
        runs = []
        for n, (target, env, _) in enumerate(cases):
            pipe = Pipe(tmp_path / str(n)).configure(target=target)
            pipe.env = env
            runs.append(pipe.start("--once"))
        try:
            said = [run.communicate(timeout=300)[1] for run in runs]
        finally:
            for run in runs:
                run.kill()
    assert [run.returncode for run in runs] == [code for *_, code in cases], said
