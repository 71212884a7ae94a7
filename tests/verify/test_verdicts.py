"""NumPy arrays stand in for tensors where they can, as a run then starts ten times faster."""

import csv
from pathlib import Path

FIXTURES = Path(__file__).parents[1] / "fixtures" / "verify"


def test_faults_from_real_repositories(verify):
    result = verify((FIXTURES / "shape_faults.py").read_bytes())
    with open(FIXTURES / "shape_faults.tsv", encoding="utf-8") as file:
        rows = [row for row in csv.DictReader(file, delimiter="\t") if row["verdict"] != "no claim"]
    assert {c["line"]: c["verdict"] for c in result.claims} == {
        int(row["line"]): row["verdict"] for row in rows
    }
    assert result.status == 1
    assert "axis 2: n_state = 13, actual 26  <- wrong" in result.findings[2]["message"]
    assert "(bs, steps, 2*n_state)" in result.findings[2]["help"]


def test_statements_of_every_form(judge):
    judge("""
        import numpy as np
        B, T, D = 2, 3, 5
        class Holder:
            table = np.zeros((T, D))  # (T, D) #=> proved
            def step(
                self,
                x,  # (B, T, D) #=> proved
                y,  # (B, T, D) #=> refuted
            ):
                self.last = x[0]  # (T, D) #=> proved
                z: object = x.T  # (D, T, B) #=> proved
                z += 1  # (D, T, B) #=> proved
                p, q = x, y  # (B, T, D), (B, T) #=> proved proved
                p, q = x, x  # (B, T, D) #=> proved
                p, q = x, z  # (B, T, D) #=> unverifiable
                x[0] = self.last  # (T, D) #=> proved
                rows = []
                for row in x:  # (T, D) #=> proved
                    rows.append(row.T)  # (D, T) #=> proved
                both = np.concatenate([
                    x,  # (B, T, D) #=> proved
                    y[..., None],  # (B, T, D) #=> refuted
                ], -1)  # (B, T, D+1) #=> proved
                flat = x.swapaxes(0, 1).reshape(T, -1)  # (B, T, D) -> (T, B, D) -> (T, B*D) #=> proved
                flat = x.swapaxes(0, 1).reshape(T, -1)  # (B, T, D) -> (D, B, T) -> (T, B*D) #=> refuted
                flat = x.reshape(-1, D)  # (T, B, D) -> (B*T, D) #=> refuted
                s = np.matmul(x, x.mT) / D  # 【数据流层】 (B, T, D) @ (B, D, T) -> (B, T, T) #=> proved
                s = x @ x.mT * D  # 【数据流层】 (B, T, D) x (B, T, D) -> (B, T, T) #=> refuted
                x[:, 0] += 1  # (B, D) #=> unverifiable
                mask = None  # (B, T) #=> unverifiable
                return x.sum(-1)  # (..., T) #=> proved
        def pieces(x):
            global seen
            for seen in x:
                yield seen.T  # (D, T) #=> proved
        Holder().step(np.zeros((B, T, D)), np.zeros((B, T)))
        list(pieces(np.zeros((B, T, D))))
    """)


def test_only_plain_comments_get_the_benefit_of_the_doubt(judge):
    judge("""
        import numpy as np
        def f(x, B, T, D):
            y = x.sum(-1)[..., None]  # (B, T) #=> unverifiable
            y = x.sum(-1)[..., None]  # 【数据流层】 (B, T) #=> refuted

            # (B, T, D) #=> unverifiable
            y = x.sum(-1)

            # (B, T*D) #=> unverifiable
            y = x + 1
            y = y.reshape(B, -1)

            # [B, T, D, 1]: split into columns #=> unverifiable
            first, second = (x[..., None] + 1).astype(int)

            # the bias that we add later will have shape (B, 1, T, T) #=> unverifiable
            # because it is broadcast
            y = x.sum(0)

            # y: (B, D, T) #=> unverifiable
            y = x + 1
            y = y.swapaxes(1, 2)

            # Sum over the batch, before we go on to gather
            # the matching rows from a table of shape (B, D, T) along dim 1. #=> unverifiable
            y = x.sum(0)

            # (D, B) #=> refuted
            y = x.sum(1)
            image = np.zeros((B, 3, 8, 8))  # 416,416,3 #=> unverifiable
        f(np.zeros((2, 3, 5)), 2, 3, 5)
    """)


def test_the_doubt_hides_no_ordinary_fault(judge):
    judge("""
        import numpy as np
        def entry(x, B, T, D):
            # x: (B, D, T) #=> refuted
            x = x.swapaxes(1, 2)
        def f(x, B, T, D):
            y = x + 1  # logits: (B, T, 2*D) #=> refuted
            y = x.sum(0)  # weight: (D, 2*D) #=> unverifiable
            y = x + 1  # input (B, D, T) #=> refuted
            y = x.swapaxes(1, 2).copy()  # (B, D, T) -> (B, D, T) #=> refuted
            pair = [x, x]  # (B, D, T) #=> refuted

            # y: (B, D, T) #=> refuted
            y = x + 1
            y = y.swapaxes(1, 2)
            y = y.reshape(B, -1)

            # (B, T, D) -> (D, T, B) #=> refuted
            y = x + 1
            unrelated = np.zeros((D, T, B))

            # Shift all the values, which
            # gives a tensor of shape (B, T, T) #=> refuted
            y = x + 1
            y = np.concatenate([
                # (B, D, T) #=> refuted
                x * 2,
                x,
            ])
        for function in (entry, f):
            function(np.zeros((2, 3, 5)), 2, 3, 5)
    """)


def test_true_comments_that_are_easy_to_misread(judge):
    judge("""
        import numpy as np
        def f(x, k, B, T, D, dim=1):
            y = x.swapaxes(1, 2)  # was (B, T, D) #=> proved
            y = np.concatenate([x, x], axis=dim)  # (B, 2*T, dim) #=> unverifiable
            for b in range(B):
                y = x + b  # (b, T, D) #=> unverifiable
            for t in range(T):
                y = x[:, : t + 1]  # (B, t, D) #=> refuted
            y = x.sum(1)  # (B, D=512) #=> unverifiable
            y = x.sum(1)  # (batch=32, width=512) #=> unverifiable
            y = x.sum(1)  # (B, T=512) #=> refuted
            y = x[..., :2]  # (B, T, D/2) #=> consistent
            y = x + 1  # batch_size x d_model x num_patch or batch_size x d_model #=> unverifiable
            print("x", x.shape)  # (B, T, D) #=> proved
            print(f"{x.shape} {k.shape}")  # (B, T, D), (T, T) #=> proved refuted
            print(x.sum(0).shape)  # (T, D) #=> proved
            assert k.shape == (T, D)  # (T, D) #=> proved

            # x: (B, T, D) -> (B, D, T) #=> proved
            # k: (T, D) -> (D, T) #=> proved
            y = x.swapaxes(1, 2)
            z = k.T

            # B, T, D #=> proved
            # -> B, D, T #=> proved
            # -> B*D, T #=> proved
            y = x.swapaxes(1, 2).reshape(-1, T)

            # (B, T, D) #=> unverifiable
            # -> ready for the sum
            y = x.sum(0)

            # (B, T, D) #=> proved
            # -> (B, D, T) #=> refuted
            y = x.sum(0)
            y = x + 1  # (B, T x D) #=> unverifiable

            # With no mask, all count.
            # Otherwise, expand the [B, T] mask so that it broadcasts. #=> unverifiable
            y = np.ones_like(x)

            # Build a mask of shape (B, T) #=> unverifiable
            steps = np.arange(T)
            mask = steps < np.ones((B, 1))

            # flatten to (B*T, D) #=> unverifiable
            first, second, third = x.shape
            x = x.reshape(-1, D)
        def pool(images):
            batch, height, width = images.shape
            y = images[:, ::2, ::2]  # (batch, height, width) #=> unverifiable
            y = images[:, ::2, ::2]  # (batch, height//4, width//4) #=> refuted
            y = images[:, ::2, ::2]  # 【数据流层】 (batch, height, width) #=> refuted
            y = images + 1  # (batch, width, height) #=> refuted
        pool(np.zeros((2, 8, 12)))
        f(np.zeros((2, 3, 5)), np.zeros((3, 5)), 2, 3, 5)
    """)


def test_comments_in_the_style_of_scripts_and_vision_models(judge):
    judge("""
        import numpy as np
        def step(x, config):
            y = x.sum(1)  # [batch_size, width] #=> unverifiable
            y = x.sum(1)  # [width, batch_size] #=> refuted
            y = x.sum(1)  # 【数据流层】 [batch_size, width] #=> refuted
            y = x.sum(0)  # [steps, width] #=> proved
        def summary(x, B, T, D):
            # out: (B, D) #=> unverifiable
            # other: (B, D) #=> refuted

            out = other = x + 1
            out = out.sum(1)
        def f(x, mask, B, T, D):
            y = x * mask[:, :, None]  # 乘上 [B, T] 的掩码 #=> unverifiable
            y = x.swapaxes(1, 2)  # 转置后 [B, T, D] #=> refuted
            rows = []
            rows.append(x[:, 0])  # (T, B, D) #=> unverifiable
            rows.append(x[:, 0])  # (D, B) #=> refuted
            h, c = x[0], x[:, 0]  # h, c: (T, D), (B, D) #=> proved proved
            h, c = x[0], x[:, 0]  # h, c: (T, D) and (T, D) #=> proved refuted
            y = x.sum(-1)  # x.shape[0], T, D #=> refuted
            many = [x] * 200 + [mask[..., None]]  # (B, T, D) #=> unverifiable

            # x: (B*T, D) #=> unverifiable
            loss = np.sum(x.reshape(-1, D))

            # (B*T, D) -> (D, B*T) #=> unverifiable
            y = x.reshape(-1, D)
            y = y.T
        def attend(x, heads):
            B, H, W = x.shape
            y = x.reshape(B, heads, -1)  # (B, H, N) #=> unverifiable
            y = x[:, :1]  # (B, H, W) #=> refuted
        x = np.zeros((2, 3, 5))
        step(x, {"batch_size": 4, "steps": 3, "width": 5})
        step(np.zeros((4, 3, 5)), {"batch_size": 4, "steps": 3, "width": 5})
        summary(x, 2, 3, 5)
        f(x, np.zeros((2, 3)), 2, 3, 5)
        attend(x, 15)
    """)


def test_a_command_that_lost_its_quotes_is_explained(verify):
    assert "quote the whole command" in verify("x = 1", "PY").err
    assert "a run is a whole command" in verify("x = 1", "model.py").err


def test_free_names_keep_one_size(judge):
    judge("""
        import numpy as np
        def f(x):
            y = x + 1  # (B, T, T) #=> refuted
            y = x + 1  # (B, T, D) -> (B, D, T) #=> refuted
            y = x.reshape(2, -1)  # (B, T, D) -> (B, T*D) #=> consistent
            y = x.reshape(6, -1)  # (B, T, D) -> (B*D, N) #=> refuted
            y = x.sum(0)  # (B, T) #=> consistent
            for count in (1, 2):
                y = x[:count, 0]  # 【数据流层】 y.shape=(M, D) #=> consistent
                z = y + 1  # 【数据流层】 z.shape=(M, D) #=> consistent
            y = x[0]  # 【数据流层】 y.shape=(S, E) #=> consistent
            z = y.T  # 【数据流层】 z.shape=(S, E) #=> refuted
        f(np.zeros((2, 3, 5)))
    """)


def test_runs_must_tell_names_apart(verify):
    source = """
        import sys, numpy as np
        rows, columns = map(int, sys.argv[1:])
        x = np.zeros((rows, columns))  # 【数据流层】 x.shape=(rows, columns)
    """
    square = verify(source, "PY model.py 4 4", options=["--strict"])
    assert (square.status, square.verdicts) == (1, ["consistent"])
    assert square.findings[0]["code"] == "AL602"
    assert "`columns` and `rows` always had the same size (4)" in square.findings[0]["message"]
    both = verify(source, "PY model.py 4 4", "PY model.py 4 5", options=["--strict"])
    assert (both.status, both.verdicts) == (0, ["proved"])


def test_a_legend_reaches_callers_and_proves_nothing_of_its_own_tensor(judge):
    judge("""
        # 【数据流层】 图例：B=ids.shape[0]，S=ids.shape[1]，N=B*S，M=选中的词元数
        import numpy as np
        def inner(h):
            flat = h.reshape(-1)  # 【数据流层】 flat.shape=(N,) #=> proved
            some = flat[:2]  # 【数据流层】 some.shape=(M,) #=> consistent
        def outer(ids):
            # 【数据流层】 ids.shape=(B, S) #=> consistent
            inner(ids + 1)
        ids = np.zeros((2, 7))
        outer(ids[:, :3])
    """)


def test_numbers_describe_one_setup(judge):
    judge("""
        import numpy as np
        def at_size(x):
            y = x + 1  # (2, 16, 8) #=> proved
            z = y[..., :4]  # (2, 16, 2) #=> refuted
        def off_size(x):
            w = np.zeros((8, 8))  # (8, 8) #=> proved
            y = x @ w  # (32, 128, 8) #=> unverifiable
            z = y[0]  # (32, 128, 8) #=> refuted
        at_size(np.zeros((2, 16, 8)))
        off_size(np.zeros((3, 16, 8)))
    """)


def test_every_execution_is_judged(judge):
    result = judge("""
        import numpy as np
        class Cache:
            length = 3
            def step(self, x, n):
                y = x + 1  # (length,) #=> refuted
                z = np.zeros(min(n, 4998))  # (n,) #=> refuted
                w = np.zeros(n)  # (n,) #=> proved
        cache, x = Cache(), np.zeros(3)
        for step in range(5000):
            cache.length = 4 if step == 4321 else 3
            cache.step(x, step if step > 4000 else 7)
    """)
    assert result.claims[2]["executions"] == 5000
    assert len(result.claims[2]["observed"]) == 8


def test_resolving_a_name_runs_no_code_of_the_program(judge):
    judge("""
        import os, numpy as np
        class Settings:
            width, heads = 12, 4
            @property
            def head_dim(self):
                return self.width // self.heads
            @property
            def depth(self):
                os._exit(9)
            def __getattr__(self, name):
                os._exit(9)
        class Layer:
            def __init__(self):
                self.config = Settings()
            def run(self):
                x = np.zeros((4, 3))  # (heads, head_dim) #=> proved
                x = np.zeros((4, 3))  # (depth, n_rows) #=> consistent
        Layer().run()
    """)


def test_dtype_device_and_gradients(judge):
    judge("""
        import torch
        from torch.utils.checkpoint import checkpoint
        class Net(torch.nn.Module):
            def __init__(self, D):
                super().__init__()
                self.D, self.proj = D, torch.nn.Linear(D, D)
            def forward(self, x):
                y = self.proj(x)  # 【数据流层】 y.shape=(..., D) | dtype=model #=> proved
                z = y.relu()  # 【数据流层】 z.shape=(..., D) | dtype=torch.float32 #=> refuted
                z = y.relu()  # 【数据流层】 z.shape=(..., D) | dtype=y.dtype | device=x.device #=> proved
                z = y.double()  # 【数据流层】 z.shape=(..., D) | dtype=model #=> refuted
                z = y.relu()  # 【数据流层】 z.shape=(..., D) | device=cuda #=> consistent
                z = y.relu()  # 【数据流层】 z.shape=(..., D) | requires_grad=True #=> proved
                z = y.detach()  # 【数据流层】 z.shape=(..., D) | requires_grad=True #=> refuted
                z.unsqueeze_(0)  # z: (1, 2, D) #=> proved
                return y
        x = torch.zeros(2, 5)
        checkpoint(Net(5), x, use_reentrant=False).sum().backward()
        Net(5).bfloat16()(x.bfloat16())
        with torch.autocast("cpu"), torch.no_grad():
            Net(5)(x)
        with torch.device("meta"):
            Net(5)(torch.zeros(2, 5))
    """)
