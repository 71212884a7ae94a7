"""The Transformer: the encoder, the decoder, and the two together."""

from torch import Tensor, nn

from model_src.layers.cache import Cache
from model_src.layers.causal_lm import CausalLM, Output, check_inputs, init_matrices
from model_src.layers.config import require
from model_src.layers.loss import next_token_loss
from model_src.layers.masks import causal_mask
from model_src.transformer.blocks import Block, LayerCache, Source
from model_src.transformer.config import TransformerConfig
from model_src.transformer.embedding import Embedding


class Transformer(nn.Module):
    # 【结构层】 2017 年的 Transformer，为翻译而设计：编码器通读原文，解码器一边查看原文，一边逐个词元写出译文。
    # 它不像循环网络那样一步步传递状态，任意两个词元经一次注意力就能直接联系，训练时所有位置可以同时计算。
    # 【结构层】 base：编码器和解码器共 44,140,544 个参数，连同词元嵌入是 44140544+18944000=63,084,544 个。
    # 【数据流层】 图例：B=input_ids.shape[0]，S=input_ids.shape[1]，M=source_ids.shape[1]，T=past+S，
    # Bs=source_ids.shape[0]，D=self.config.hidden_size，V=self.config.vocab_size
    def __init__(self, config: TransformerConfig) -> None:
        super().__init__()
        require(config.num_encoder_layers > 0, "with no encoder layers, build a Decoder")
        self.config = config
        self.encoder = Encoder(config)
        self.decoder = Decoder(config)
        # 【结构层】 词元嵌入放在解码器里。原文和译文共用一个词表，所以两处输入和输出头用的是同一张表。

    def forward(
        self,
        source_ids: Tensor,
        input_ids: Tensor,
        source_mask: Tensor | None = None,
        attention_mask: Tensor | None = None,
        labels: Tensor | None = None,
    ) -> Output:
        """Score the next token after each of `input_ids`, the translation of `source_ids`."""
        # 【工程层】 批次在第一维。nn.Transformer 默认序列在第一维，要传入 batch_first 才与这里一致。
        out: Output = self.given(source_ids, source_mask)(input_ids, attention_mask, labels)
        # 【算法层】 教师强制：训练时送入解码器的是正确的译文，而不是它自己写出的，所以不必等上一步的结果。
        # 译文要以一个起始词元开头，否则第一个真正的词元没有上文，不会被预测。
        return out

    def given(self, source_ids: Tensor, source_mask: Tensor | None = None) -> "Translator":
        """Encode the source once. `generate` takes the result as it takes any causal model."""
        check_inputs(source_ids, source_mask, None, 0, False)
        x = self.decoder.embed(source_ids, 0, source_mask)
        # 【数据流层】 x.shape=(Bs, M, D) | dtype=model
        mask = None
        if source_mask is not None:
            mask = source_mask.bool()[:, None, None, :]
            # 【数据流层】 mask.shape=(Bs, 1, 1, M) | dtype=torch.bool
            # 【算法层】 填充掩码：长短不一的句子补齐成一批，补上的词元不该被看到。两个长度为 1 的轴靠广播展开，
            # 对每个头、每个提问的词元都一样，所以编码器和交叉注意力可以共用它。
        return Translator(self.decoder, Source(self.encoder(x, mask), mask))


class Encoder(nn.Module):
    # 【结构层】 编码器：没有因果掩码，每个词元同时看得到左右两边。输出仍是每个词元一个向量，并不把整句压成一个。
    def __init__(self, config: TransformerConfig) -> None:
        super().__init__()
        self.config = config
        self.layers = nn.ModuleList(
            Block(config, reads_source=False) for _ in range(config.num_encoder_layers)
        )
        # 【工程层】 要用 ModuleList。放在普通列表里的层不会登记为子模块，优化器和 state_dict 都看不到它们的参数。
        self.norm = nn.LayerNorm(config.hidden_size, config.layer_norm_eps)
        initialize(self, config.initializer_range)

    def forward(self, x: Tensor, mask: Tensor | None) -> Tensor:
        for layer in self.layers:
            x = layer(x, mask)
        out: Tensor = self.norm(x)
        # 【数据流层】 out.shape=(Bs, M, D) | dtype=model
        # 【算法层】 前置归一化从不归一化主干，所以最后要补一次。后置归一化本不需要，论文里也没有；
        # 这里与 nn.Transformer 一致，两种情形都做。
        return out


class Decoder(CausalLM):
    # 【结构层】 解码器：根据已有的词元给下一个词元打分。配置里没有编码器时，它自己就是一个完整的语言模型，
    # GPT 和 DeepSeek 都属于这一类；原文和译文不再分开，提示词和回答接成一条序列。
    config: TransformerConfig

    def __init__(self, config: TransformerConfig) -> None:
        super().__init__()
        self.config = config
        self.reads_source = config.num_encoder_layers > 0
        self.embed = Embedding(config)
        self.layers = nn.ModuleList(
            Block(config, self.reads_source) for _ in range(config.num_decoder_layers)
        )
        self.norm = nn.LayerNorm(config.hidden_size, config.layer_norm_eps)
        initialize(self, config.initializer_range)

    def new_cache(self) -> Cache[LayerCache]:
        return Cache([LayerCache() for _ in self.layers])

    def forward(
        self,
        input_ids: Tensor,
        attention_mask: Tensor | None = None,
        labels: Tensor | None = None,
        cache: Cache[LayerCache] | None = None,
        last_only: bool = False,
        source: Source | None = None,
    ) -> Output:
        past = 0 if cache is None else cache.length
        check_inputs(input_ids, attention_mask, labels, past, last_only)
        require(
            (source is not None) == self.reads_source,
            "a decoder takes a source exactly when its config has encoder layers",
        )
        length = input_ids.shape[1]
        causal = self.config.attention_form == "fused" and past == 0 and attention_mask is None
        # 【工程层】 没有历史也没有填充时，因果掩码就是一个下三角，融合内核自带这条规则，不必真的建出来。
        mask = None
        if not causal and (length > 1 or attention_mask is not None):
            mask = causal_mask(input_ids, past, attention_mask)
            # 【数据流层】 mask.shape=(B, 1, S, T) | dtype=torch.bool
            # 【算法层】 训练时整句都在输入里，每个位置的答案就是它右边的词元。不遮住右边，模型只会学到抄答案，
            # 损失很低，生成时却没有答案可抄。
        hidden = self.embed(input_ids, past, attention_mask)
        # 【数据流层】 hidden.shape=(B, S, D) | dtype=model
        for index, layer in enumerate(self.layers):
            state = None if cache is None else cache.layers[index]
            hidden = self.run_layer(layer, hidden, mask, causal, source, cache=state)
            # 【数据流层】 hidden.shape=(B, S, D) | dtype=model
            # 【工程层】 重算是拿什么换什么？反向传播要用到前向传播的中间结果，通常每一层的都得留着。
            # 打开梯度检查点后只留各层的输入，用到时再算一遍：多一次前向传播，换来同一时刻只存一层的中间结果。
            # 随机数的状态会一并恢复，随机失活落在同样的位置，所以梯度不变。
        if cache is not None:
            cache.length += length
        if last_only:
            return Output(self.embed.scores(self.norm(hidden[:, -1:])))
            # 【算法层】 生成时只关心最后一个位置的预测，前面各位置的下一个词元都已经知道了。
        logits = self.embed.scores(self.norm(hidden))
        # 【数据流层】 logits.shape=(B, S, V) | dtype=model
        # 【工程层】 不在这里做 softmax。cross_entropy 要的是原始分数，它把 softmax 和对数合在一起算，
        # 极小的概率才不会先被舍入成 0。
        if labels is None:
            return Output(logits)
        loss = next_token_loss(logits, labels, attention_mask)
        # 【数据流层】 loss.dtype=torch.float32，是一个标量，反向传播从它出发
        return Output(logits, loss, loss)


class Translator(CausalLM):
    # 【结构层】 原文一旦给定，解码器就是一个普通的因果语言模型。这个类只是把两者绑在一起，
    # 翻译于是可以直接使用通用的生成代码；它没有自己的参数。
    def __init__(self, decoder: Decoder, source: Source) -> None:
        super().__init__()
        self.config, self.decoder, self.source = decoder.config, decoder, source

    def new_cache(self) -> Cache[LayerCache]:
        return self.decoder.new_cache()

    def forward(
        self,
        input_ids: Tensor,
        attention_mask: Tensor | None = None,
        labels: Tensor | None = None,
        cache: Cache[LayerCache] | None = None,
        last_only: bool = False,
    ) -> Output:
        require(len(input_ids) == len(self.source.hidden), "source and target differ in batch size")
        # 【工程层】 必须显式检查：只有一句的原文会被广播给每一句译文，不会自己报错。
        out: Output = self.decoder(input_ids, attention_mask, labels, cache, last_only, self.source)
        # 【算法层】 编码器不在这里运行。不论译文有多长，原文都只编码一次。
        return out


def initialize(model: nn.Module, std: float) -> None:
    init_matrices(model, std)
    # 【工程层】 怎样让一次运行可以重现？初始权重、随机失活和采样都取自随机数生成器，所以要在建模型之前调用
    # torch.manual_seed，数据的顺序也要固定。浮点加法不满足结合律，换了设备、线程数或版本，末几位仍可能不同；
    # 在 GPU 上还要打开 torch.use_deterministic_algorithms。
    for module in model.modules():
        if isinstance(module, nn.Linear):
            nn.init.zeros_(module.bias)
            # 【算法层】 偏置可以全从 0 起步，矩阵却不行：各行相同，得到的梯度也相同，就永远学不出分工。


def build(config: TransformerConfig) -> Transformer | Decoder:
    return Transformer(config) if config.num_encoder_layers else Decoder(config)
