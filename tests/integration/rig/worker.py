"""The thread behind each of the rig's own servers."""

import asyncio
import threading


class Worker:
    """An event loop in a thread. An exception in one of its callbacks is raised by close()."""

    def __init__(self):
        self.loop = asyncio.new_event_loop()
        self._errors = []
        self.loop.set_exception_handler(lambda _, event: self._errors.append(event))
        self._thread = threading.Thread(target=self.loop.run_forever, daemon=True)
        self._thread.start()

    def call(self, function, *arguments):
        """Runs a function in the thread and returns its result."""
        if threading.current_thread() is self._thread:
            return function(*arguments)

        async def call():
            return function(*arguments)

        return asyncio.run_coroutine_threadsafe(call(), self.loop).result()

    def watch(self, sock, on_readable):
        sock.setblocking(False)
        self.call(self.loop.add_reader, sock, on_readable, sock)

    def discard(self, sock):
        self.call(self.loop.remove_reader, sock)
        sock.close()

    def close(self):
        self.loop.call_soon_threadsafe(self.loop.stop)
        self._thread.join()
        self.loop.close()
        for event in self._errors:
            raise AssertionError(event["message"]) from event.get("exception")
