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
