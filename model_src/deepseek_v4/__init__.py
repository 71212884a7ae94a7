"""DeepSeek-V4. Start reading at modeling.py."""
