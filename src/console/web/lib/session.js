// Who is logged in. The credentials last as long as the tab, and no other origin can read them.

const STORAGE_KEY = 'warren.authorization';

export const session = {
  /** What /api/whoami said. */
  user: null,
  isChanging: false,

  get authorization() {
    return sessionStorage.getItem(STORAGE_KEY);
  },

  remember(authorization) {
    sessionStorage.setItem(STORAGE_KEY, authorization);
  },

  /** While the user changes their own password, a poll with the old one is no reason to leave. */
  async change(authorization, write) {
    this.isChanging = true;
    try {
      await write();
      this.remember(authorization);
    } finally {
      this.isChanging = false;
    }
  },

  onRefused(authorization) {
    if (this.user && !this.isChanging && authorization === this.authorization) this.end();
  },

  /** Loads the page anew, so that nothing that this user saw is left for the next. */
  end() {
    sessionStorage.removeItem(STORAGE_KEY);
    location.reload();
  },

  has(tag) {
    return this.user.tags.includes(tag) || this.user.tags.includes('administrator');
  },
};

export function basicAuthorization(name, password) {
  return `Basic ${btoa(String.fromCharCode(...new TextEncoder().encode(`${name}:${password}`)))}`;
}
