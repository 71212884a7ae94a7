"""A probe that has settled into its shortcuts still judges every execution."""


def test_a_late_size_changes_the_verdict(judge):
    result = judge("""
        import torch

        class Layer(torch.nn.Module):
            @property
            def double(self):
                return 2 * self.width

            def forward(self, x, late):
                n, d = x.shape
                same = x.clone()
                # 【数据流层】 shape=(n, d) #=> proved
                longer = torch.zeros(n + (late == 1), d)
                # 【数据流层】 shape=(n, d) #=> refuted
                ranked = x[None] if late == 2 else x.clone()
                # 【数据流层】 shape=(n, d) #=> refuted
                cast = x.double() if late == 3 else x.clone()
                # 【数据流层】 dtype=torch.float32 #=> refuted
                flat = torch.zeros(n * d + (late == 4))
                # 【数据流层】 shape=(n*d,) #=> refuted
                self.width = n + (late == 5)
                wide = torch.zeros(2 * n, d)
                # 【数据流层】 shape=(self.double, d) #=> refuted
                m = n + (late == 6)
                square = torch.zeros(n, m)
                # 【数据流层】 shape=(n, m) #=> proved
                k = n
                square = torch.zeros(n, k)
                # 【数据流层】 shape=(n, k) #=> consistent

        layer = Layer()
        for step in range(120):
            layer(torch.zeros(step + 4, 3), step - 100)
    """)
    assert result.claims[0]["executions"] == 120


def test_a_size_from_a_caller_is_followed(judge):
    judge("""
        import torch
        # 【数据流层】 图例：S=ids.shape[0]

        def inner(x, y):
            x = x + 1
            # 【数据流层】 shape=(S,) #=> proved
            y = y + 1
            # 【数据流层】 shape=(S,) #=> refuted

        def outer(ids):
            inner(ids, ids[:100])

        for length in range(2, 102):
            outer(torch.zeros(length))
    """)
