"""What is wrong with a scene, in plain words."""

from pydantic import ValidationError

EXAMPLE = "`luxfix init` prints an example."
NOTHING_TO_PLACE = "--pixel and --origin place an image. Name it with --floor-plan FILE."


def explain(errors: ValidationError) -> str:
    """The first fault, in the file's terms and counting from 1."""
    fault = errors.errors()[0]
    key = "".join(f" #{part + 1}" if isinstance(part, int) else f".{part}" for part in fault["loc"])[1:]
    match fault["type"]:
        case "value_error":
            return (f"{key}: " if key else "") + str(fault["ctx"]["error"])
        case "missing":
            return f"{key} is missing. Add it; {EXAMPLE}"
        case "too_long" | "too_short":
            return f"{key} {fault['msg'].removeprefix('Tuple ').replace(' after validation', '')}."
        case "tuple_type":
            holds_tables = len(fault["loc"]) == 1 or fault["loc"][-1] == "photodiodes"
            form = f"one [[{key}]] table for each" if holds_tables else "numbers in [brackets]"
            return f"{key} must be a list. Write {form}."
        case "float_type":
            return f"{key} is {fault['input']!r}. Write a number, without quotes or a unit."
        case "model_type":
            return f"{key} must be a table of keys. {EXAMPLE}"
    return f"{key} is {fault['input']!r}, but {fault['msg'].removeprefix('Input ')}."
