"""The live page: a server, and plain HTML, CSS and JavaScript. Only `server` and `access` need the extra."""
