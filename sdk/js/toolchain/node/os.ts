function variable(name: string): string {
  const value = process.env[name];
  if (!value) throw new Error(`this needs the variable ${name}, which the call does not have`);
  return value;
}

export const EOL = "\n";
export const tmpdir = (): string => process.env.TMPDIR ?? "/.toolcell-scratch";
export const homedir = (): string => variable("HOME");
export const platform = (): string => process.platform;
export const arch = (): string => process.arch;
export const type = (): string => "WASI";
export const release = (): string => "0.2";
export const endianness = (): string => "LE";
export default { EOL, tmpdir, homedir, platform, arch, type, release, endianness };
