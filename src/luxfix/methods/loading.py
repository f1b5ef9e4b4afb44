"""Opening a model file."""

from luxfix.errors import InputError
from luxfix.files import PathLike
from luxfix.methods.locator import Locator
from luxfix.methods.registry import method_class, method_names
from luxfix.storage.archive import damaged, read_archive
from luxfix.storage.schema import from_stored, locator_schema


def load(path: PathLike) -> Locator:
    """Open a model file from this version of luxfix or any earlier one. No code from the file is run.

    Parameters
    ----------
    path : path
        A file from `luxfix fit` or `Locator.save`.

    Returns
    -------
    Locator
        The model.

    Raises
    ------
    InputError
        If the file is damaged or too new, or its method has not been registered.

    Examples
    --------
    >>> locator.save("office.lfx")
    >>> luxfix.load("office.lfx").method
    'twin'
    """
    version, content = read_archive(path)
    method = content.get("method")
    if not isinstance(method, str):
        raise damaged(path)
    if method not in method_names():
        raise InputError(f"{path} uses the method {method!r}. Add it with luxfix.register before loading.")
    try:
        if version == 1:
            from luxfix.methods.format1 import migrate

            content = migrate(content)
        fields = from_stored(content, locator_schema(method))
        model = method_class(method).model_validate(fields["model"])
        locator = Locator.model_validate(fields | {"model": model})
        locator.check()
    except (ArithmeticError, LookupError, TypeError, ValueError) as error:
        raise damaged(path) from error
    return locator
