// AbortController and AbortSignal.
import { Event, EventTarget } from "event-target-shim";

function abort(
  signal: AbortSignal,
  reason: unknown = new DOMException("This operation was aborted", "AbortError"),
): AbortSignal {
  if (signal.aborted) return signal;
  Object.assign(signal, { aborted: true, reason });
  const event = new Event("abort");
  signal.onabort?.(event);
  signal.dispatchEvent(event);
  return signal;
}

class AbortSignal extends EventTarget {
  aborted = false;
  reason: unknown;
  onabort?: (event: Event) => void;

  static abort(reason?: unknown): AbortSignal {
    return abort(new AbortSignal(), reason);
  }
  static timeout(milliseconds: number): AbortSignal {
    const signal = new AbortSignal();
    const expire = () => abort(signal, new DOMException("The operation was aborted due to timeout", "TimeoutError"));
    setTimeout(expire, milliseconds).unref();
    return signal;
  }
  static any(signals: Iterable<AbortSignal>): AbortSignal {
    const any = new AbortSignal();
    for (const signal of signals) {
      if (signal.aborted) return abort(any, signal.reason);
      signal.addEventListener("abort", () => void abort(any, signal.reason));
    }
    return any;
  }
  throwIfAborted(): void {
    if (this.aborted) throw this.reason;
  }
}

class AbortController {
  signal = new AbortSignal();
  abort(reason?: unknown): void {
    abort(this.signal, reason);
  }
}

export const abortGlobals = { AbortController, AbortSignal, Event, EventTarget };
