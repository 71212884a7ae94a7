"""The Transformer of 2017, as an encoder-decoder and as a decoder alone."""
