"""DeepSeek-V3. Start reading at modeling.py."""
