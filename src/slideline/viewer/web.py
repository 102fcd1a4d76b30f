"""What the viewer and the model service share: the guarded Flask app, its messages, and Gunicorn."""

import logging
import os
import socket
from collections.abc import Callable, Mapping
from typing import Any

import orjson
from flask import Flask, Response, current_app, render_template, request
from flask.typing import ResponseReturnValue
from pydantic import BaseModel, Field, ValidationError
from werkzeug.exceptions import BadRequest, HTTPException, InternalServerError, RequestEntityTooLarge

from slideline.errors import SlidelineError
from slideline.slides.region import Region
from slideline.viewer import access as guard
from slideline.viewer.access import Access

MAX_BODY_BYTES = 16_000_000
THREADS = 12
_HEADERS = {
    "Cache-Control": "no-store",
    # OpenSeadragon adds a style sheet of its own.
    "Content-Security-Policy": "default-src 'self'; img-src 'self' data: blob:; style-src 'self' 'unsafe-inline'; "
    "frame-ancestors 'none'; base-uri 'none'; form-action 'self'",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
}


class Rectangle(BaseModel):
    x: int = Field(ge=-(2**31), le=2**31)
    y: int = Field(ge=-(2**31), le=2**31)
    width: int = Field(gt=0, le=2**31)
    height: int = Field(gt=0, le=2**31)

    @property
    def region(self) -> Region:
        return Region(self.x, self.y, self.width, self.height)


def guarded_app(access: Access | None) -> Flask:
    app = Flask(__name__)
    app.config.update(ACCESS=access or Access(), MAX_CONTENT_LENGTH=MAX_BODY_BYTES)
    app.register_blueprint(guard.routes)
    app.register_error_handler(Exception, _explain)
    app.after_request(_with_headers)
    return app


def reply(value: Any, status: int = 200) -> Response:
    """JSON, in which NumPy's arrays are lists."""
    return Response(orjson.dumps(value, option=orjson.OPT_SERIALIZE_NUMPY), status, mimetype="application/json")


def parsed[Parsed: BaseModel](model: type[Parsed], values: Mapping[str, Any] | None = None) -> Parsed:
    """Check a request's values: by default its JSON body."""
    try:
        return model.model_validate_json(request.get_data()) if values is None else model.model_validate(values)
    except ValidationError as error:
        problem = error.errors()[0]
        raise BadRequest(f"{'.'.join(map(str, problem['loc'])) or 'The body'}: {problem['msg']}.") from error


def asked_rectangle() -> Region | None:
    """The query's optional x, y, width and height."""
    return parsed(Rectangle, request.args.to_dict()).region if request.args.keys() & Rectangle.model_fields else None


def _with_headers(response: Response) -> Response:
    for name, value in _HEADERS.items():
        response.headers.setdefault(name, value)
    return response


def _explain(error: Exception) -> ResponseReturnValue:
    if isinstance(error, SlidelineError):
        status, message = 422, str(error)
    elif isinstance(error, RequestEntityTooLarge) and error.description == RequestEntityTooLarge.description:
        status, message = 413, f"The upload is above the limit of {(request.max_content_length or 0) / 1e6:g} MB."
    elif isinstance(error, HTTPException) and not isinstance(error, InternalServerError):
        status, message = error.code or 500, error.description or error.name
    else:
        logging.getLogger(__name__).error("%s %r failed", request.method, request.path, exc_info=error)
        cause = getattr(error, "strerror", None) or type(error).__name__
        status, message = 500, f"The server failed ({cause}). Its log has the details."
    message = message.replace(current_app.config.get("PATH_PREFIX", ""), "")
    if request.path.startswith("/api/"):
        return reply({"error": message}, status)
    return render_template("error.html", status=status, message=message), status


def run(app: Flask, port: int, announce: Callable[[str], None]) -> None:
    """Serve until interrupted. One process holds the caches and models; decoders and networks release the GIL."""
    host = app.config["ACCESS"].host
    try:
        listener = socket.create_server((host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET)
    except OSError as error:
        cause = os.strerror(error.errno) if error.errno and error.errno > 0 else error.strerror
        raise SlidelineError(f"{host}:{port}: {cause}. Choose another --port or --host.") from error
    # Accepted connections inherit this; without it a small reply waits for an acknowledgement.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    announce(f"http://{f'[{host}]' if ':' in host else host}:{listener.getsockname()[1]}/")
    _gunicorn(app, listener.detach())


def _gunicorn(app: Flask, descriptor: int) -> None:
    try:
        from gunicorn.app.base import BaseApplication
    except ImportError as error:
        raise SlidelineError("Gunicorn is missing, as it is on Windows. Serve from Linux, macOS or WSL.") from error

    class Server(BaseApplication):
        def load_config(self) -> None:
            options = {"bind": f"fd://{descriptor}", "threads": THREADS, "keepalive": 30, "timeout": 600}
            options |= {"graceful_timeout": 3, "loglevel": "warning", "control_socket_disable": True}
            for name in options.keys() & self.cfg.settings.keys():
                self.cfg.set(name, options[name])

        def load(self) -> Flask:
            return app

    Server().run()
