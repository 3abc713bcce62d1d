import type { CreateReader } from '../redis/reader.ts';

export const createReader: CreateReader = () => ({ patterns: [], poll: async () => [] });
