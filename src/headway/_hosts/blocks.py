"""A result that a host gives as text or as a list of content blocks."""

from xxhash import xxh3_64_intdigest

from headway._core.canonical import canonical, text_bytes


def text_of(result: object) -> str:
    if isinstance(result, str):
        return result
    if isinstance(result, list):
        return "\n".join(map(_block_text, result))
    return text_bytes(result).decode("utf-8", "replace")


def _block_text(block: object) -> str:
    if isinstance(block, dict) and isinstance(text := block.get("text"), str):
        return text
    content = canonical(block)
    if len(content) <= 1000:
        return content.decode("utf-8", "replace")
    # An image, say. In letters, because a run of digits or of hex would be taken for noise.
    letters = str(xxh3_64_intdigest(content)).translate(str.maketrans("0123456789", "ghjkmnpqrs"))
    return f"[attachment {letters}]"
