// The engine has no `Intl`, and its own methods for locales ignore their arguments. These give the right answer or throw.
import { host } from "./host.ts";

function refuse(prototype: object, name: string, instead: string): void {
  const value = () => {
    throw new RangeError(`${name} is not available in a plugin, which has no locales or time zones; use ${instead}`);
  };
  Object.defineProperty(prototype, name, { value });
}

for (const name of ["toLocaleString", "toLocaleDateString", "toLocaleTimeString"])
  refuse(Date.prototype, name, "toISOString");

const isEnglish = (locale: unknown): boolean => locale === undefined || locale === "en" || locale === "en-US";

for (const { prototype } of [Number, BigInt]) {
  Object.defineProperty(prototype, "toLocaleString", {
    configurable: true,
    writable: true,
    value(this: number | bigint, locale?: unknown, options?: unknown): string {
      const digits = String(this);
      if (!isEnglish(locale) || options !== undefined || !/^-?\d+$/.test(digits)) {
        throw new RangeError(
          "in a plugin, toLocaleString takes only a whole number, in English and with no options; use toFixed",
        );
      }
      return digits.replace(/\B(?=(\d{3})+$)/g, ",");
    },
  });
}

for (const [name, plain] of [
  ["toLocaleLowerCase", "toLowerCase"],
  ["toLocaleUpperCase", "toUpperCase"],
] as const) {
  String.prototype[name] = function (this: string, locale?: unknown): string {
    if (!isEnglish(locale)) throw new RangeError(`in a plugin, ${name} takes no locale but English`);
    return String(this)[plain]();
  };
}

const collators = new Map<string, (one: string, other: string) => number>();

String.prototype.localeCompare = function (
  this: string,
  other: string,
  locales?: unknown,
  options: Intl.CollatorOptions = {},
): number {
  const { sensitivity = "variant", numeric, ...rest } = options;
  const [unknown] = Object.keys(rest);
  if (unknown) throw new RangeError(`in a plugin, localeCompare does not take the option ${unknown}`);
  const locale = `${[locales].flat()[0] ?? "en-US"}${numeric ? "-u-kn" : ""}`;
  const key = `${locale} ${sensitivity}`;
  const compare = collators.get(key) ?? host.collator(locale, sensitivity);
  collators.set(key, compare);
  return compare(String(this).toWellFormed(), String(other).toWellFormed());
};

const HAS_ZONE = /^\d{4}(-\d\d){0,2}$|Z$|GMT|UTC|:\d\d(\.\d+)? ?[+-]\d\d/;

/** The engine's local time is UTC. Once `TZ` names another zone, whatever depends on local time throws. */
export function noteTimeZone(zone: string | undefined): void {
  if (!zone || /^(Etc\/)?(UTC|GMT)0?$/.test(zone)) return;
  const value = (): never => {
    throw new RangeError(`TZ is ${zone}, but a plugin has no time zones; use the methods for UTC`);
  };
  const isLocal = /^[gs]et(?!UTC|Time$|Milli)|^to(Date|Time)?String$/;
  for (const name of Object.getOwnPropertyNames(Date.prototype).filter((it) => isLocal.test(it))) {
    Object.defineProperty(Date.prototype, name, { value });
  }
  const checked = (given: unknown[]): unknown[] =>
    given.length > 1 || (typeof given[0] === "string" && !HAS_ZONE.test(given[0])) ? value() : given;
  const { parse } = Date;
  Date.parse = (text) => parse(String(checked([text])[0]));
  globalThis.Date = new Proxy(Date, {
    apply: value,
    construct: (plain, given, target) => Reflect.construct(plain, checked(given), target),
  });
}
