// The tools that wit/world.wit exports, with their names in camelCase.

/**
 * @param {string} name
 * @returns {string}
 */
export function greet(name) {
  return `Hello, ${name}!`;
}

/**
 * @param {string} url
 * @returns {Promise<string>}
 */
export async function pageTitle(url) {
  try {
    const response = await fetch(url);
    if (!response.ok) throw new Error(`the server answered ${response.status}`);
    const title = /<title>([^<]*)<\/title>/i.exec(await response.text());
    if (!title) throw new Error("the page has no title");
    return title[1].trim();
  } catch (error) {
    // A thrown string becomes the result's error case.
    throw String(error);
  }
}
