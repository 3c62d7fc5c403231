"""The URL of a server, which may hold a password that no message may show."""

from collections.abc import Callable
from urllib.parse import parse_qsl, unquote, urlsplit


class ServerURL:
    """A URL whose `str` leaves out the user, the password and the options."""

    def __init__(self, url: str, form: str) -> None:
        self._form = form
        try:
            parts = urlsplit(url)
        except ValueError:
            raise self.malformed() from None
        place = parts.netloc.rpartition("@")[2]
        ports = [host.rpartition("]")[2].partition(":")[2] for host in place.split(",")]
        # Punctuation in a password cuts the URL short, and puts the rest of it in other parts.
        if (
            "@" in parts.path + parts.fragment
            or ("@" in parts.query and not parts.path)
            or not all(port.isdecimal() for port in ports if port)
        ):
            raise self.malformed()
        self.scheme, self.path, self._place = parts.scheme, parts.path, place
        self.options = parse_qsl(parts.query, keep_blank_values=True)
        secrets = [value for name, value in self.options if "password" in name]
        self._secrets = [*secrets, parts.password or "", unquote(parts.password or "")]

    def __str__(self) -> str:
        return f"{self.scheme}://{self._place}{self.path}"

    def malformed(self) -> ValueError:
        return ValueError(
            f"the store's URL is not of the form {self._form}; "
            "percent-encode any punctuation in the password"
        )

    def refusal(self, accepts: Callable[[str, str], bool]) -> ValueError:
        """The error for a URL that a client refused. It names the first option not accepted."""
        for name, value in self.options:
            if not accepts(name, value):
                return ValueError(f"the store's URL has an unknown or malformed option: {name!r}")
            if "password" in name:
                break  # what follows may be the rest of it
        return self.malformed()

    def without_secrets(self, message: str) -> str:
        for secret in filter(None, self._secrets):
            message = message.replace(secret, "***")
        return message
